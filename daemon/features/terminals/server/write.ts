import { MeshError } from "../../../base/errors.js";
import { MAX_INPUT_BYTES } from "../../../base/limits.js";
import { exactSize } from "../../../base/text.js";
import type { Output, Parsed } from "../../../rpc/operation.js";
import { ANSWER_WAIT_MS, type Reading } from "../api.js";
import type * as api from "../api.js";
import { SupervisorFrame, type SupervisorRead } from "./folder.js";
import { MAX_LINE_BYTES } from "./line-limit.js";
import type { StoredTerminal } from "./terminal.js";

/** How long a new terminal's program gets to show its first prompt. */
const START_MS = 3000;
/** How long a program that the last write started gets to set the mode, on which the limit for a line depends. */
const MODE_CHANGE_MS = 400;

type Written = Output<typeof api.write>;

/** Types into a terminal and, if asked, waits for the answer. */
export async function writeTo(
  find: () => StoredTerminal,
  { data, waitFor, timeoutMs }: Omit<Parsed<typeof api.write>, "terminal">,
  signal: AbortSignal,
): Promise<Written> {
  const bytes = Buffer.from(data);
  if (bytes.length > MAX_INPUT_BYTES)
    throw new MeshError("too_large", `One write may be at most ${exactSize(MAX_INPUT_BYTES)}.`);
  const terminal = find();
  const read = (query: SupervisorRead): Promise<Reading> => terminal.ask(SupervisorFrame.read, query, signal);
  const waits = waitFor !== undefined || timeoutMs !== undefined;

  // A first prompt that came after the input would be taken for the answer.
  const startLeftMs = Math.min(START_MS, terminal.record.createdAt + START_MS - Date.now());
  const hasLongLine = data.split("\n").some((line) => Buffer.byteLength(line) > MAX_LINE_BYTES);
  const quietWaitMs = hasLongLine ? Math.max(startLeftMs, MODE_CHANGE_MS) : waits ? startLeftMs : 0;
  if (quietWaitMs > 0) await read({ timeoutMs: quietWaitMs });
  const written = await terminal.ask<Written>(SupervisorFrame.write, bytes.toString("base64"), signal);
  if (!waits) return written;
  try {
    const query = { after: written.lastSequence, waitFor, timeoutMs: timeoutMs ?? ANSWER_WAIT_MS, skipEcho: true };
    return { ...written, ...(await read(query)) };
  } catch (cause) {
    const error = MeshError.from(cause);
    throw MeshError.fromDetail({ ...error.toJSON(), message: `${error.message} The input was typed.` });
  }
}
