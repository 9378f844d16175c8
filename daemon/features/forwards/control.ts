import type { Duplex } from "node:stream";
import { messageFrame, parseMessage, readFrames } from "../../base/frames.js";
import { MAX_CONTROL_BYTES } from "./frames.js";

/** Reads a control stream. Its end, or a message that `onMessage` throws on, closes it. */
export function readControl(stream: Duplex, onMessage: (type: number, message: unknown) => void): void {
  const close = (): unknown => stream.destroy();
  stream.once("end", close);
  readFrames(stream, (type, payload) => onMessage(type, parseMessage(payload)), close, MAX_CONTROL_BYTES);
}

/** Drops the message, and returns false, when the other side has stopped reading. */
export function sendControl(stream: Duplex, type: number, message: unknown): boolean {
  if (!stream.writable || stream.writableNeedDrain) return false;
  stream.write(messageFrame(type, message));
  return true;
}
