import { setTimeout as sleep } from "node:timers/promises";
import { MeshError } from "./errors.js";

/** The usual wait before a request is repeated. */
export const RECONNECT_DELAY_MS = 500;

/** Whether a failure says only that the machine, or the daemon here, is out of reach for now. */
export function isTransient(error: unknown): boolean {
  return (
    error instanceof MeshError && error.is("link_lost", "machine_offline", "daemon_stopping", "daemon_not_running")
  );
}

/**
 * Repeats an idempotent request for up to `timeoutMs` if its reply is lost. If the retries fail too, it throws the
 * first error, since the request may have arrived.
 */
export async function repeatIfLost<T>(request: () => Promise<T>, timeoutMs: number): Promise<T> {
  let lost: MeshError | undefined;
  for (let deadline = Infinity; ; await sleep(RECONNECT_DELAY_MS)) {
    try {
      return await request();
    } catch (error) {
      if (!isTransient(error) || !(lost ?? MeshError.from(error).is("link_lost"))) throw error;
      lost ??= MeshError.from(error);
      deadline = Math.min(deadline, performance.now() + timeoutMs);
      if (performance.now() > deadline) throw lost;
    }
  }
}
