import { onAbort } from "../../../base/async.js";
import { MeshError } from "../../../base/errors.js";
import type { LocalCaller } from "../../../rpc/caller.js";
import type { Forward, OpenForward } from "../api.js";
import { Forwarder } from "./forwarder.js";
import { planRoute, type Remote } from "./route.js";

const MAX_FORWARDS = 64;

/** The forwards opened from this machine. */
export class Forwards {
  readonly #open = new Map<string, Forwarder>();
  #starting = 0;

  constructor(private readonly loopback: { readonly port: number }) {}

  /** Aborting `signal` closes the forward. */
  async open(remote: Remote, request: OpenForward, signal: AbortSignal): Promise<Forwarder> {
    if (this.#open.size + this.#starting >= MAX_FORWARDS) {
      throw new MeshError("cap_reached", `${MAX_FORWARDS} forwards are already open.`, {
        suggestion: "Close one with: mesh forward close ID",
      });
    }
    const forwarder = new Forwarder(remote, planRoute(request, remote, this.loopback.port));
    onAbort(signal, () => forwarder.close());
    this.#starting++;
    try {
      await forwarder.start();
    } catch (error) {
      forwarder.close();
      throw error;
    } finally {
      this.#starting--;
    }
    this.#open.set(forwarder.id, forwarder);
    onAbort(forwarder.signal, () => this.#open.delete(forwarder.id));
    return forwarder;
  }

  list(caller: LocalCaller): Forward[] {
    const all = [...this.#open.values()].map((forwarder) => forwarder.describe());
    return all.filter(({ machineId }) => caller.mayUse(machineId));
  }

  closeAll(): void {
    for (const forwarder of this.#open.values()) forwarder.close();
  }

  close(id: string, caller: LocalCaller): Forward {
    const forwarder = this.#open.get(id);
    if (!forwarder || !caller.mayUse(forwarder.describe().machineId)) {
      caller.refuseIfScoped();
      throw new MeshError("not_found", `There is no forward "${id}".`, {
        suggestion: "See the open ones with: mesh forward ls",
      });
    }
    forwarder.close();
    return forwarder.describe();
  }
}
