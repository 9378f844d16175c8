import type { Duplex } from "node:stream";
import { onAbort } from "../../../base/async.js";
import { MeshError } from "../../../base/errors.js";
import { messageFrame } from "../../../base/frames.js";
import { TIMEOUTS } from "../../../base/timeouts.js";
import { streamTimeout } from "../../../net/resume/stream.js";
import type { Paths } from "../../../platform/paths.js";
import type { Caller } from "../../../rpc/caller.js";
import { TransferFrame } from "../protocol.js";
import type { FolderId } from "./state-guard.js";
import type { Threads } from "./threads.js";
import type { Writers } from "./receiver/writers.js";

/** What the ends of all transfers on this machine share. */
export interface Transfers {
  paths: Paths;
  partialsFolder: string;
  userHome: string;
  state: FolderId;
  threads: Threads;
  writers: Writers;
}

/**
 * Runs one end of a transfer, and closes its stream with the failure if there is one. A sender with a `direct` stream
 * puts its failure there, so that the receiver first stores what came before it.
 */
export function serveEnd(
  stream: Duplex,
  caller: Caller,
  side: "source" | "dest",
  work: (onRequest: () => void) => Promise<void>,
  direct?: Duplex,
): void {
  const close = (last?: Buffer): void => {
    if (stream.writableEnded) return;
    if (direct?.writable) direct.end(last);
    stream.end(direct ? undefined : last, () => stream.destroy());
  };
  const fail = (cause: unknown): void => {
    const error = MeshError.from(cause);
    const failure = { side: cause instanceof SourceError ? "source" : side, ...error.toJSON() };
    caller.fail(error);
    close(messageFrame(TransferFrame.error, failure));
  };
  onAbort(caller.signal, () => fail(caller.signal.reason));
  const missing = (): void => fail(new MeshError("invalid_argument", "No request came."));
  const deadline = streamTimeout(stream, TIMEOUTS.transferStart, missing);
  stream.once("close", () => clearTimeout(deadline));
  work(() => clearTimeout(deadline)).then(() => close(), fail);
}

/** The sender's failure, which the receiver passes back to the caller. */
export class SourceError extends MeshError {}
