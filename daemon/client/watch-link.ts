/** A stream that waits for a lost link carries nothing, so a front end learns of the wait by asking the daemon. */
import { setTimeout as sleep } from "node:timers/promises";
import { ignore } from "../base/async.js";
import { RECONNECT_SEC } from "../base/limits.js";
import { exactTime } from "../base/text.js";
import type { DaemonClient } from "./client.js";

const POLL_MS = 1000;

/**
 * Calls `onLost` each time that streams to the machine begin to wait, until `signal` aborts. It keeps no process alive.
 */
export async function watchLink(
  client: DaemonClient,
  machine: string,
  onLost: (name: string) => void,
  signal?: AbortSignal,
): Promise<void> {
  for (let wasLost = false; ;) {
    await sleep(POLL_MS, undefined, { ref: false });
    if (signal?.aborted) return;
    const reply = await client.call("GET /v1/machines/:machine/waiting", { machine }).catch(ignore);
    // Another command's streams may have been waiting since before this one began.
    const lost = reply?.detachedStreams.find(
      ({ direction, since }) => direction === "out" && Date.parse(since) > performance.timeOrigin,
    );
    if (lost && !wasLost) onLost(lost.machine);
    wasLost = lost !== undefined;
  }
}

/** Tells a person at a terminal why nothing is happening. A script's stderr stays the command's own. */
export function announceWaits(
  client: DaemonClient,
  machine: string,
  waitSec: number = RECONNECT_SEC.work,
  signal?: AbortSignal,
): void {
  if (!process.stderr.isTTY || waitSec === 0) return;
  // ssh may have put the terminal in raw mode, where a line feed alone does not return the cursor.
  const tell = (name: string): unknown =>
    process.stderr.write(`mesh: Lost contact with ${name}; waiting up to ${exactTime(waitSec * 1000)} for it.\r\n`);
  void watchLink(client, machine, tell, signal);
}
