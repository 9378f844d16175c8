/** Serves a command's stream: one command, or one after another for a caller that asks to keep it. */
import type { Duplex } from "node:stream";
import { onAbort } from "../../../base/async.js";
import { MeshError } from "../../../base/errors.js";
import { FrameDecoder, messageFrame } from "../../../base/frames.js";
import type { Launcher } from "../../../platform/launcher.js";
import type { Caller } from "../../../rpc/caller.js";
import { ExecFrame, KEPT_WAIT_MS } from "../frames.js";
import { ExecSession } from "./session.js";

export function serveExec(stream: Duplex, caller: Caller, launcher: Launcher): void {
  let patience: NodeJS.Timeout | undefined;
  const dismiss = (): void => {
    clearTimeout(patience);
    if (stream.writable) stream.end(messageFrame(ExecFrame.dismissed), () => stream.destroy());
  };
  const onKept = (): void => {
    session = undefined;
    caller.rest();
    patience = setTimeout(dismiss, KEPT_WAIT_MS);
  };
  /** Undefined between commands. */
  let session: ExecSession | undefined = new ExecSession(stream, caller, launcher, onKept);
  const decoder = new FrameDecoder((type, payload) => session?.onFrame(type, payload));
  stream.on("data", (chunk: Buffer) => {
    if (!stream.writable) return;
    try {
      if (!session) {
        clearTimeout(patience);
        session = new ExecSession(stream, caller, launcher, onKept);
        caller.resume();
      }
      decoder.push(chunk);
    } catch (error) {
      session?.fail(MeshError.from(error));
    }
  });
  // The end of stdin is a frame. The end of the stream means that the caller has gone.
  stream.on("end", () => stream.writableEnded || stream.destroy());
  onAbort(caller.signal, () => (session ? session.fail(MeshError.from(caller.signal.reason)) : dismiss()));
}
