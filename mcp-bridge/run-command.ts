/** Runs one command for an agent, and says what to do next when its output was cut or its time ran out. */
import { MAX_WAIT_SEC } from "../daemon/base/limits.js";
import { joinEnds } from "../daemon/base/text.js";
import { fromWholeCharacter, toWholeCharacter } from "../daemon/base/utf8.js";
import type { DaemonClient } from "../daemon/client/client.js";
import { runAsJob, type CommandRequest, type CommandResult } from "./long-command.js";

export const MAX_TIMEOUT_SEC = 3600;
/** What the text view shows of each stream once the whole output can be searched. */
const EXCERPT_BYTES = 5 * 1024;

export async function runCommand(
  client: DaemonClient,
  machine: string,
  request: CommandRequest,
  signal: AbortSignal,
): Promise<CommandResult> {
  const { timeoutSec, view } = request;
  // A daemon that has not been restarted since an upgrade would refuse the field.
  const body = { machine, ...request, view: view === "text" ? view : undefined };
  const result: CommandResult = await (timeoutSec > MAX_WAIT_SEC
    ? runAsJob(client, machine, request, signal)
    : client.call("POST /v1/machines/:machine/exec", body, { signal }));

  const notes = [
    result.note,
    result.status === "timed_out" && timeoutNote(timeoutSec),
    result.outputId && "The output was cut. Give outputId to job_logs as job_id, with grep, to search all of it.",
  ].filter(Boolean);
  const shown = view === "text" && result.outputId ? excerptsOf(result) : result;
  return notes.length > 0 ? { ...shown, note: notes.join(" ") } : shown;
}

function timeoutNote(timeoutSec: number): string {
  const longer = timeoutSec < MAX_TIMEOUT_SEC ? `raise timeout_sec (up to ${MAX_TIMEOUT_SEC}), or ` : "";
  return `It was ended after ${timeoutSec} s. To run longer, ${longer}use job_start, which has no limit.`;
}

function excerptsOf(result: CommandResult): CommandResult {
  const [stdout, stdoutOmittedBytes] = excerptOf(result.stdout, result.stdoutOmittedBytes);
  const [stderr, stderrOmittedBytes] = excerptOf(result.stderr, result.stderrOmittedBytes);
  return { ...result, stdout, stdoutOmittedBytes, stderr, stderrOmittedBytes };
}

/** Cuts `text` further, between lines where it can. It already lacks `omittedBytes` in its middle. */
function excerptOf(text: string, omittedBytes: number): [text: string, omittedBytes: number] {
  const bytes = Buffer.from(text);
  if (bytes.length <= EXCERPT_BYTES) return [text, omittedBytes];
  const mark = joinEnds("", omittedBytes, "");
  const markAt = omittedBytes > 0 ? bytes.indexOf(mark) : -1;
  const ends = markAt < 0 ? [bytes, bytes] : [bytes.subarray(0, markAt), bytes.subarray(markAt + mark.length)];
  const [head = bytes, tail = bytes] = ends;
  const start = toWholeCharacter(head.subarray(0, EXCERPT_BYTES / 2))
    .toString()
    .replace(/\n.{0,200}$/, "");
  const end = fromWholeCharacter(tail.subarray(-EXCERPT_BYTES / 2))
    .toString()
    .replace(/^.{0,200}\n/, "");
  const total = bytes.length + (markAt < 0 ? 0 : omittedBytes - mark.length);
  const omitted = total - Buffer.byteLength(start + end);
  return [joinEnds(start, omitted, end), omitted];
}
