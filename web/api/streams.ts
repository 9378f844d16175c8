import { MeshError } from "../../daemon/base/errors.js";
import type { AuditEntry } from "../../daemon/features/audit/api.js";
import type { StreamMessage } from "../../daemon/features/ui/protocol.js";
import type { InputAt, Route } from "./connection.js";
import { openSocket } from "./session.js";

export type SendFrame = (type: number, payload?: Uint8Array) => void;

interface StreamOptions {
  machine?: string;
  signal: AbortSignal;
  onOpen?(send: SendFrame): void;
  /** May throw, to end the stream with that error. */
  onFrame?(type: number, payload: Uint8Array): void;
  /** For an audit trail. It is called with none when the trail begins. */
  onEntries?(entries: AuditEntry[]): void;
}

/** Runs a streamed operation, and resolves when its stream closes. */
export function stream<R extends Route>(route: R, input: InputAt<R>, options: StreamOptions): Promise<void> {
  const { machine, signal } = options;
  const socket = openSocket(`/api/stream?${new URLSearchParams({ call: JSON.stringify({ route, input, machine }) })}`);
  const close = (): void => socket.close();

  function send(type: number, payload: Uint8Array = new Uint8Array()): void {
    const frame = new Uint8Array(1 + payload.length);
    frame[0] = type;
    frame.set(payload, 1);
    if (socket.readyState === WebSocket.OPEN) socket.send(frame);
  }

  function receive(data: string | ArrayBuffer): void {
    if (typeof data !== "string") return options.onFrame?.(new DataView(data).getUint8(0), new Uint8Array(data, 1));
    const message = JSON.parse(data) as StreamMessage;
    if ("error" in message) throw MeshError.fromDetail(message.error);
    options.onEntries?.(message.entries);
  }

  signal.addEventListener("abort", close);
  return new Promise<void>((resolve, reject) => {
    socket.binaryType = "arraybuffer";
    socket.onopen = () => options.onOpen?.(send);
    socket.onclose = () => resolve();
    socket.onmessage = ({ data }: MessageEvent<string | ArrayBuffer>) => {
      try {
        receive(data);
      } catch (error) {
        reject(MeshError.from(error));
        close();
      }
    };
  }).finally(() => signal.removeEventListener("abort", close));
}
