/** The helpers that this bridge follows for its agent. */
import { MeshError, type ErrorDetail } from "../daemon/base/errors.js";
import { followHelper } from "../daemon/client/follow-helper.js";
import type { HelperEvent } from "../daemon/features/agents/api.js";
import { isLiveState, WATCHED_KINDS } from "../daemon/features/agents/limits.js";
import type { Toolbox } from "./toolbox.js";

const MAX_WATCHES = 64;
/** About 16 KB of them, at their longest. */
const RECENT_EVENTS = 8;

type Kind = (typeof WATCHED_KINDS)[number];

interface Watch {
  kinds: Kind[];
  recent: HelperEvent[];
  stop: AbortController;
  problem?: ErrorDetail;
}

export class Watches {
  readonly #watches = new Map<string, Watch>();

  constructor(private readonly toolbox: Toolbox) {}

  async set(
    machine: string,
    session: string,
    { on, off }: { on?: Kind[]; off?: boolean | Kind[] },
    signal: AbortSignal,
  ): Promise<object> {
    const query = { fields: ["state", "lastSequence", "storeThinking"] };
    // Stopping needs no answer from a machine that may be gone.
    const helper =
      off === true
        ? undefined
        : await this.toolbox.client.call("GET /v1/agents/:session", { session, ...query }, { machine, signal });
    const earlier = this.#watches.get(session);
    const watch = earlier && !earlier.stop.signal.aborted ? earlier : undefined;
    const usual: Kind[] = Array.isArray(off) && off.length > 0 ? [] : ["end"];
    const wanted = isLiveState(helper?.state ?? "") ? (on ?? watch?.kinds ?? usual) : [];
    const kinds = wanted.filter((kind) => !Array.isArray(off) || !off.includes(kind));
    if (kinds.length === 0) {
      watch?.stop.abort();
      this.#watches.delete(session);
    } else if (watch) watch.kinds = kinds;
    else this.#start(machine, session, kinds, helper?.lastSequence ?? 0);
    const isBlind = kinds.includes("thinking") && !helper?.storeThinking;
    return {
      sessionId: session,
      state: helper?.state,
      watching: kinds,
      recent: earlier?.recent.splice(0) ?? [],
      problem: earlier?.problem,
      warning: isBlind ? "It was opened without store_thinking, so no thinking will come." : undefined,
    };
  }

  #start(machine: string, session: string, kinds: Kind[], since: number): void {
    const { client, closed } = this.toolbox;
    if (this.#watches.size >= MAX_WATCHES) {
      for (const [id, { stop }] of this.#watches) if (stop.signal.aborted) this.#watches.delete(id);
    }
    if (this.#watches.size >= MAX_WATCHES) {
      throw new MeshError("cap_reached", `This bridge already watches ${MAX_WATCHES} helpers.`, {
        suggestion: "Stop a watch with off.",
      });
    }
    const watch: Watch = { kinds, recent: [], stop: new AbortController() };
    this.#watches.set(session, watch);
    const stop = (): void => watch.stop.abort();
    closed.addEventListener("abort", stop, { signal: watch.stop.signal });
    const relay = async (): Promise<void> => {
      const following = { machine, session, since, kinds: [...WATCHED_KINDS], wait: true, signal: watch.stop.signal };
      for await (const event of followHelper(client, following)) {
        if (!watch.kinds.some((kind) => kind === event.kind)) continue;
        if (watch.recent.push(event) > RECENT_EVENTS) watch.recent.shift();
        await this.toolbox.notify("agent_session_watch", { machine, sessionId: session, event });
      }
    };
    void relay()
      .catch((error) => {
        watch.problem = MeshError.from(error).toJSON();
      })
      .finally(stop);
  }
}
