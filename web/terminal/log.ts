/** Draws a log in a terminal, a window at a time, so that its size does not matter. */
import { MeshError } from "../../daemon/base/errors.js";
import { formatBytes } from "../../daemon/base/text.js";
import type { OutputAt } from "../api/connection.js";
import { isTransient, pause, POLL_MS, refreshAll } from "../api/polling.js";
import type { Terminal } from "./emulator.js";

export const WINDOW_BYTES = 64 * 1024;
/** Holds a window of one-character lines. */
export const SCROLLBACK_LINES = WINDOW_BYTES / 2;
/** A follower that falls further behind than this goes to the end. */
const MAX_LAG_BYTES = 16 * WINDOW_BYTES;
const WAIT_SEC = 20;
/** Output is gathered for this long, so that a progress bar costs few requests. */
const GATHER_MS = 100;
const HIDE_CURSOR = "\x1b[?25l";

export type ReadPage = (
  query: { offsetBytes?: number; waitSec: number; maxBytes: number; encoding: "base64" },
  signal: AbortSignal,
) => Promise<Omit<OutputAt<"GET /v1/jobs/:job/logs">, "jobId">>;

export interface LogState {
  drawn?: { start: number; end: number; size: number; isTruncated: boolean };
  error?: MeshError;
}

/** Draws one window at `from`. Without that, it draws the end, and then whatever follows. */
export async function drawLog(
  screen: Terminal,
  read: ReadPage,
  from: number | undefined,
  signal: AbortSignal,
  onState: (state: LogState) => void,
): Promise<void> {
  const write = (data: string | Uint8Array): Promise<void> => new Promise((resolve) => screen.write(data, resolve));
  const noteGap = (bytes: number, why: string): Promise<void> => write(`\x18\x1b[m\n[${formatBytes(bytes)} ${why}]\n`);
  let drawn: LogState["drawn"];
  let offsetBytes = from;
  // Queued like output, so that it also clears what an earlier window has yet to draw.
  await write(`\x18\x1bc${HIDE_CURSOR}`);

  while (!signal.aborted) {
    try {
      const waitSec = drawn ? WAIT_SEC : 0;
      const page = await read({ offsetBytes, waitSec, maxBytes: WINDOW_BYTES, encoding: "base64" }, signal);
      if (drawn && offsetBytes === undefined) void noteGap(page.offsetBytes - drawn.end, "skipped to keep up");
      else if (page.skippedBytes > 0) void noteGap(page.skippedBytes, "no longer kept");
      await write(Uint8Array.from(atob(page.content), (char) => char.charCodeAt(0)));
      if (signal.aborted) return;
      const end = page.nextOffsetBytes;
      drawn = { start: drawn?.start ?? page.offsetBytes, end, size: page.logBytes, isTruncated: page.truncated };
      onState({ drawn });
      if (from !== undefined) return screen.scrollToTop();
      if (!page.hasMore && page.status !== "running") return refreshAll();
      offsetBytes = page.logBytes - end > MAX_LAG_BYTES ? undefined : end;
      if (!page.hasMore || offsetBytes === undefined) await pause(GATHER_MS, signal);
    } catch (failure) {
      const error = MeshError.from(failure);
      if (!signal.aborted) onState({ drawn, error });
      if (!isTransient(error)) return;
      await pause(POLL_MS, signal);
    }
  }
}
