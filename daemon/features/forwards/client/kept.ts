/** Forwards that are stored, and opened again whenever they are not open, until someone closes them. */
import { once } from "node:events";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { z } from "zod";
import { ignore } from "../../../base/async.js";
import { MeshError } from "../../../base/errors.js";
import { KeyedMutex } from "../../../base/keyed-mutex.js";
import { isTransient } from "../../../base/retry.js";
import { TIMEOUTS } from "../../../base/timeouts.js";
import type { LocalCaller } from "../../../rpc/caller.js";
import { readJson } from "../../../state/read.js";
import { replaceJson } from "../../../state/replace.js";
import { Forward, OpenForward } from "../api.js";
import type { Forwarder } from "./forwarder.js";
import type { Forwards } from "./forwards.js";
import type { Remote } from "./route.js";

const MAX_KEPT = 64;

/** `request` has the machine's id and the ports that it got. `forward` describes it while it is not open. */
const Stored = z.object({ request: z.object(OpenForward.shape), forward: Forward });
const StoredFile = z.object({ forwards: z.array(Stored) });

interface Kept extends z.infer<typeof Stored> {
  readonly closer: AbortController;
  forwarder?: Forwarder;
  lastError?: MeshError;
}

export class KeptForwards {
  readonly #path: string;
  readonly #kept = new Map<string, Kept>();
  readonly #mutex = new KeyedMutex();
  /** A damaged file must not keep the daemon down, and is not written over. */
  #damage: MeshError | undefined;

  /** `forwards` is for these alone. */
  constructor(
    home: string,
    private readonly forwards: Forwards,
    private readonly remoteOf: (request: OpenForward) => Remote,
  ) {
    this.#path = join(home, "forwards.json");
  }

  get warning(): string | undefined {
    return this.#damage && `The kept forwards are not open. ${this.#damage.message} ${this.#damage.suggestion}`;
  }

  start(): void {
    try {
      const { forwards = [] } = readJson(this.#path, StoredFile) ?? {};
      for (const stored of forwards) this.#add({ ...stored, closer: new AbortController() });
    } catch (error) {
      const suggestion = "Mend or delete that file, then run mesh restart.";
      this.#damage = new MeshError("state_damaged", MeshError.from(error).message, { suggestion });
    }
  }

  stop(): void {
    for (const { closer } of this.#kept.values()) closer.abort();
  }

  /** It must work once, so that a mistake is not stored. Asking for the same again returns the one that is kept. */
  open(remote: Remote, asked: OpenForward): Promise<Forward> {
    return this.#mutex.run("open", async () => {
      if (this.#damage) throw this.#damage;
      const same = [...this.#kept.values()].find(({ forward }) => satisfies(forward, remote, asked));
      if (same) return describe(same);
      if (this.#kept.size >= MAX_KEPT) {
        const suggestion = "Close one with: mesh forward close ID";
        throw new MeshError("cap_reached", `${MAX_KEPT} forwards are already kept.`, { suggestion });
      }
      const closer = new AbortController();
      const forwarder = await this.forwards.open(remote, asked, closer.signal);
      const forward = forwarder.describe();
      const request = { ...asked, machine: remote.id, port: forward.port, localPort: forward.localPort };
      const kept = { request, forward, closer, forwarder };
      try {
        this.#save([...this.#kept.values(), kept]);
      } catch (error) {
        closer.abort();
        throw error;
      }
      this.#add(kept);
      return describe(kept);
    });
  }

  list(caller: LocalCaller): Forward[] {
    return [...this.#kept.values()].map(describe).filter(({ machineId }) => caller.mayUse(machineId));
  }

  /** Undefined if the caller has no such kept forward. */
  close(id: string, caller: LocalCaller): Forward | undefined {
    const kept = this.#kept.get(id);
    if (!kept || !caller.mayUse(kept.forward.machineId)) return undefined;
    this.#forget(kept);
    return describe(kept);
  }

  #add(kept: Kept): void {
    this.#kept.set(kept.forward.id, kept);
    void this.#keepOpen(kept);
  }

  #forget(kept: Kept): void {
    this.#save([...this.#kept.values()].filter((other) => other !== kept));
    this.#kept.delete(kept.forward.id);
    kept.closer.abort();
  }

  #save(all: Kept[]): void {
    replaceJson(this.#path, { forwards: all.map(({ request, forward }) => ({ request, forward })) });
  }

  async #keepOpen(kept: Kept): Promise<void> {
    const { signal } = kept.closer;
    while (!signal.aborted) {
      const error = (kept.lastError = await this.#runOnce(kept));
      kept.forwarder = undefined;
      if (signal.aborted) return;
      try {
        // If that trust were granted anew, nobody would expect an old forward to return with it.
        if (error.is("machine_unknown", "removed", "trust_lapsed")) return this.#forget(kept);
      } catch (unsaved) {
        kept.lastError = MeshError.from(unsaved);
      }
      const isBrief = isTransient(error) || error.is("port_in_use");
      await sleep(isBrief ? TIMEOUTS.keptForwardRetry : TIMEOUTS.keptForwardRefused, undefined, { signal }).catch(
        ignore,
      );
    }
  }

  /** Returns why it did not open, or why it ended. */
  async #runOnce(kept: Kept): Promise<MeshError> {
    // Each try has a signal of its own, or listeners would pile up on the lasting one.
    const attempt = new AbortController();
    kept.closer.signal.addEventListener("abort", () => attempt.abort(), { signal: attempt.signal });
    try {
      kept.forwarder ??= await this.forwards.open(this.remoteOf(kept.request), kept.request, attempt.signal);
      if (!kept.forwarder.signal.aborted) await once(kept.forwarder.signal, "abort");
      return MeshError.fromDetail(kept.forwarder.describe().lastError ?? kept.forwarder.signal.reason);
    } catch (error) {
      return MeshError.from(error);
    } finally {
      attempt.abort();
    }
  }
}

function describe({ forward, forwarder, lastError, closer }: Kept): Forward {
  const waiting = { ...forward, status: "reconnecting", lastError: lastError?.toJSON() ?? null } as const;
  const now = forwarder?.describe() ?? waiting;
  const { id, createdAt } = forward;
  return { ...now, id, createdAt, kept: true, ...(closer.signal.aborted && { status: "closed" }) };
}

function satisfies(forward: Forward, remote: Remote, asked: OpenForward): boolean {
  const { reverse = false, host = "localhost", bind = "127.0.0.1", port, localPort } = asked;
  const hasPorts = reverse
    ? forward.localPort === (localPort ?? port) && [0, forward.port].includes(port)
    : forward.port === port && [undefined, 0, forward.localPort].includes(localPort);
  const isSameWay = forward.reverse === reverse && forward.host === host && forward.bind === bind;
  return forward.machineId === remote.id && isSameWay && hasPorts;
}
