import { MeshError } from "../../daemon/base/errors.js";
import type { DaemonClient } from "../../daemon/client/client.js";
import { HELPER_ID, isLiveState } from "../../daemon/features/agents/limits.js";

/**
 * The id of the one helper called `typed`; a live one comes before any that have stopped. An id, or a name that none has,
 * is left for the machine to judge. `toResume` looks among detached helpers too, and prefers none.
 */
export async function helperId(
  client: DaemonClient,
  machine: string,
  typed: string,
  toResume = false,
): Promise<string> {
  if (HELPER_ID.test(typed)) return typed;
  const { sessions: named, omitted } = await client
    .call("GET /v1/agents", { name: typed, includeOrphaned: toResume, limit: 100 }, { machine })
    .catch((error: unknown) => {
      // It cannot be a name, or the machine is too old to look one up.
      if (MeshError.from(error).is("invalid_argument")) return { sessions: [], omitted: 0 };
      throw error;
    });
  const live = toResume ? [] : named.filter(({ state }) => state && isLiveState(state));
  const sessions = live.length > 0 ? live : named;
  if (sessions.length <= 1 && omitted === 0) return sessions[0]?.sessionId ?? typed;
  const choices = sessions
    .slice(0, 5)
    .map(({ sessionId, state, orphaned }) => `${sessionId} (${state}${orphaned ? ", detached" : ""})`);
  throw new MeshError("invalid_argument", `${sessions.length + omitted} helpers on ${machine} are called ${typed}.`, {
    suggestion: `Give the id of one${choices.length < sessions.length + omitted ? ", such as" : ""}: ${choices.join(", ")}.`,
  });
}
