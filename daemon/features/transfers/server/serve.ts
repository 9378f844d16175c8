import type { Duplex } from "node:stream";
import { onAbort } from "../../../base/async.js";
import { MeshError } from "../../../base/errors.js";
import { messageFrame } from "../../../base/frames.js";
import { TIMEOUTS } from "../../../base/timeouts.js";
import type { Caller } from "../../../rpc/caller.js";
import { TransferFrame } from "../protocol.js";

/** Runs one end of a transfer, and closes its stream with the failure if there is one. */
export function serveEnd(
  stream: Duplex,
  caller: Caller,
  side: "source" | "dest",
  work: (onRequest: () => void) => Promise<void>,
): void {
  const close = (last?: Buffer): unknown => stream.writableEnded || stream.end(last, () => stream.destroy());
  const fail = (cause: unknown): void => {
    const error = MeshError.from(cause);
    caller.conclude(error.status === 403 ? "refused" : "failed", { error: error.code });
    close(
      messageFrame(TransferFrame.error, { side: cause instanceof SourceError ? "source" : side, ...error.toJSON() }),
    );
  };
  onAbort(caller.signal, () => fail(caller.signal.reason));
  const deadline = setTimeout(() => fail(new MeshError("invalid_argument", "No orders came.")), TIMEOUTS.transferStart);
  stream.once("close", () => clearTimeout(deadline));
  work(() => clearTimeout(deadline)).then(() => close(), fail);
}

/** The sender's failure, which the receiver passes back to the caller. */
export class SourceError extends MeshError {}
