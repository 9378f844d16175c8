import type { Duplex } from "node:stream";
import { onAbort } from "../base/async.js";
import { MeshError } from "../base/errors.js";
import type { Named } from "../fleet/directory/directory.js";
import type { Fleet } from "../fleet/fleet.js";
import type { Link } from "../net/quic/link.js";
import type { MeshStream } from "../net/stream.js";
import type { Input, MachineKey, Reply } from "../operations.js";
import { callOn, upgradeOn } from "./call.js";
import { blameRelease } from "./compatibility.js";
import type { Gate } from "./gate.js";
import { requestLine, type Scalars } from "./http.js";

/** Reaches any machine's API, this one's included, for the routes of the loopback server. */
export class Machines {
  constructor(
    private readonly fleet: Fleet,
    private readonly gate: Gate,
  ) {}

  resolve(typed: string): Named {
    return this.fleet.directory.resolve(typed);
  }

  async open(machine: Named): Promise<MeshStream> {
    return (await this.linkTo(machine))?.open() ?? this.gate.openLocal();
  }

  /** Undefined for this machine. */
  async linkTo(machine: Named): Promise<Link | undefined> {
    return machine.id === this.fleet.trust.id ? undefined : this.fleet.linkTo(machine);
  }

  async call<K extends MachineKey>(machine: Named, key: K, input: Input<K>, deadlineMs?: number): Promise<Reply<K>> {
    return callOn(await this.open(machine), key, input, deadlineMs).catch((error) => this.explain(machine, error));
  }

  /** Throws `link_lost` when the request may have arrived but no answer came. */
  async stream<K extends MachineKey>(
    machine: Named,
    key: K,
    input: Input<K>,
    signal: AbortSignal,
    opening?: Buffer,
  ): Promise<Duplex> {
    const { params, query } = input as { params?: Scalars; query?: Scalars };
    const stream = await this.open(machine);
    stream.once(
      "close",
      onAbort(signal, () => stream.destroy()),
    );
    return upgradeOn(stream, requestLine(key, params, query).path, machine.name, opening).catch((error) =>
      this.explain(machine, error),
    );
  }

  /** Throws a machine's refusal, saying so when an upgrade there is the cure. */
  explain({ id, name }: Named, error: unknown): never {
    throw error instanceof MeshError ? blameRelease(error, name, this.fleet.book.get(id).profile?.version) : error;
  }
}
