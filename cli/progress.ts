import { formatBytes, formatDuration } from "../daemon/base/text.js";
import type { Transfer } from "../daemon/features/transfers/api.js";
import { write } from "./output.js";

const BAR_WIDTH = 20;
/** The rate is taken over this many reports. */
const SAMPLES = 15;

/** One line that is redrawn, on a terminal; nothing elsewhere. */
export class ProgressBar {
  readonly #samples: { at: number; bytes: number }[] = [{ at: 0, bytes: 0 }];

  show({ bytesDone, bytesTotal, bytesSent, durationMs, isReconnecting }: Transfer): void {
    if (this.#samples.push({ at: durationMs, bytes: bytesSent }) > SAMPLES) this.#samples.shift();
    const [oldest = { at: 0, bytes: 0 }] = this.#samples;
    const rate = ((bytesSent - oldest.bytes) / Math.max(durationMs - oldest.at, 1)) * 1000;
    const share = bytesTotal ? Math.min(bytesDone / bytesTotal, 1) : 0;
    const bar = `[${"#".repeat(Math.round(share * BAR_WIDTH)).padEnd(BAR_WIDTH)}] ${Math.floor(share * 100)}%`;
    const left = bytesTotal && rate > 0 ? `${formatDuration(((bytesTotal - bytesDone) / rate) * 1000)} left` : "";
    const speed = isReconnecting ? "link lost; reconnecting" : `${formatBytes(rate)}/s  ${left}`;
    this.#draw([bar, formatBytes(bytesDone), speed].join("  "));
  }

  clear(): void {
    this.#draw("");
  }

  #draw(line: string): void {
    if (process.stderr.isTTY) write(process.stderr, `\r${line.slice(0, (process.stderr.columns || 80) - 1)}\x1b[K`);
  }
}
