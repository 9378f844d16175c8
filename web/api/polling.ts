import { MeshError } from "../../daemon/base/errors.js";
import { Store } from "../store.js";

/** With a round trip, a change shows within two seconds. */
export const POLL_MS = 1200;

/** After a failure, `data` is the last good answer. While loading, there is neither. */
export interface Answer<Data> {
  data?: Data;
  error?: MeshError;
}

const refreshes = new Store(0);

/** Has every poll ask again now, since something has probably changed. */
export function refreshAll(): void {
  refreshes.set(refreshes.value + 1);
}

document.addEventListener("visibilitychange", refreshAll);

/** Ends early at `refreshAll`, or when `signal` aborts. */
export function pause(ms: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    const end = (): void => {
      clearTimeout(timer);
      unsubscribe();
      signal.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, signal.aborted ? 0 : ms);
    const unsubscribe = refreshes.subscribe(end);
    signal.addEventListener("abort", end);
  });
}

/** Asks once, or again and again while the tab is in view, and reports each answer that differs from the last. */
export async function poll<Data>(
  ask: () => Promise<Data>,
  everyMs: number | undefined,
  signal: AbortSignal,
  report: (answer: Answer<Data>) => void,
): Promise<void> {
  let answer: Answer<Data> = {};
  let reported = "";
  while (!signal.aborted) {
    answer = await ask().then(
      (data) => ({ data }),
      (error: unknown) => ({ data: answer.data, error: MeshError.from(error) }),
    );
    const text = JSON.stringify(answer);
    if (text !== reported && !signal.aborted) report(answer);
    reported = text;
    if (everyMs === undefined) return;
    // Each refusal is an entry in that machine's audit trail, and is unlikely to change.
    const isRefused = answer.error !== undefined && answer.error.status < 429;
    do await pause(isRefused ? 60_000 : everyMs, signal);
    while (document.hidden && !signal.aborted);
  }
}

/** Whether a failure says only that the machine is out of reach for now. */
export function isTransient(error: MeshError): boolean {
  return error.is("link_lost", "machine_offline", "daemon_stopping", "daemon_not_running");
}
