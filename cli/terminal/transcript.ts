import { once } from "node:events";
import { renderText } from "../../daemon/base/terminal-text/text-stream.js";
import { formatBytes, printable } from "../../daemon/base/text.js";
import type { DaemonClient } from "../../daemon/client/client.js";
import { machineOfTerminal } from "../../daemon/features/terminals/frames.js";
import { say, write } from "../output.js";

const PAGE_BYTES = 1024 * 1024;

export async function printTranscript(client: DaemonClient, terminal: string, isRaw: boolean): Promise<void> {
  const machine = machineOfTerminal(terminal);
  let unfinished: Buffer = Buffer.alloc(0);
  for (let offsetBytes = 0, hasMore = true; hasMore;) {
    const query = { terminal, offsetBytes, maxBytes: PAGE_BYTES, encoding: "base64" as const };
    const page = await client.call("GET /v1/terminals/:terminal/transcript", query, { machine });
    ({ nextOffsetBytes: offsetBytes, hasMore } = page);
    say(page.skippedBytes > 0 && `mesh: The output is truncated here: ${formatBytes(page.skippedBytes)} were dropped.`);
    const bytes = Buffer.concat([unfinished, Buffer.from(page.content, "base64")]);
    const end = (hasMore && bytes.lastIndexOf("\n") + 1) || bytes.length;
    unfinished = bytes.subarray(end);
    const shown = isRaw ? bytes.subarray(0, end) : textOf(bytes.toString("utf8", 0, end), page.cols);
    if (!write(process.stdout, shown)) await once(process.stdout, "drain");
  }
}

/** Each line is drawn alone, so that a program cannot erase an earlier one. */
function textOf(output: string, cols: number | undefined): string {
  const lines = output.split(/(?<=\n)/).map((line) => renderText(line.endsWith("\n") ? line : `${line}\n`, cols));
  return lines.join("").replace(/[^\t\n]+/g, printable);
}
