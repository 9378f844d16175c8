import type { Duplex } from "node:stream";
import { FrameDecoder, messageFrame, parseMessage } from "../../base/frames.js";
import { MAX_CONTROL_BYTES } from "./frames.js";

/** Reads a control stream. Its end, or a message that `onMessage` throws on, closes it. */
export function readControl(stream: Duplex, onMessage: (type: number, message: unknown) => void): void {
  const decoder = new FrameDecoder((type, payload) => onMessage(type, parseMessage(payload)), MAX_CONTROL_BYTES);
  stream.once("end", () => stream.destroy());
  stream.on("data", (chunk: Buffer) => {
    try {
      decoder.push(chunk);
    } catch {
      stream.destroy();
    }
  });
}

/** Drops the message, and returns false, when the other side has stopped reading. */
export function tell(stream: Duplex, type: number, message: unknown): boolean {
  if (!stream.writable || stream.writableNeedDrain) return false;
  stream.write(messageFrame(type, message));
  return true;
}
