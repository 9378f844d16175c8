import { MeshError } from "./errors.js";

const RETRY_MS = 500;

/** Whether a failure says only that the machine, or the daemon here, is out of reach for now. */
export function isTransient(error: unknown): boolean {
  return (
    error instanceof MeshError && error.is("link_lost", "machine_offline", "daemon_stopping", "daemon_not_running")
  );
}

export function pause(ms = RETRY_MS): Promise<void> {
  return new Promise((resolve) => setTimeout(resolve, ms));
}

/**
 * For a request that is safe to repeat: when its reply is lost, asks again for up to `patienceMs`. If that fails too,
 * the first error stands, since the request may have arrived.
 */
export async function repeatIfLost<T>(request: () => Promise<T>, patienceMs: number): Promise<T> {
  let lost: MeshError | undefined;
  for (let deadline = Infinity; ; await pause()) {
    try {
      return await request();
    } catch (error) {
      if (!isTransient(error) || !(lost ?? MeshError.from(error).is("link_lost"))) throw error;
      lost ??= MeshError.from(error);
      deadline = Math.min(deadline, performance.now() + patienceMs);
      if (performance.now() > deadline) throw lost;
    }
  }
}
