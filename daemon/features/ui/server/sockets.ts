/** The page's WebSockets, as protocol.ts describes them. */
import { once } from "node:events";
import type { Duplex, Readable } from "node:stream";
import type { WebSocket } from "ws";
import { z } from "zod";
import { MeshError, tryParseJson } from "../../../base/errors.js";
import { readFrames, writeBytes } from "../../../base/frames.js";
import { parseInput } from "../../../base/validate.js";
import { AuditEntry } from "../../audit/api.js";
import type { Call, CallMessage, ReplyMessage, StreamMessage } from "../protocol.js";
import type { ApiClient } from "./api-client.js";

const POLICY_VIOLATION = 1008;
const MAX_ENTRY_CHARS = 1024 * 1024;

const CallSchema: z.ZodType<Call> = z.object({
  route: z.string().max(256),
  input: z.record(z.string(), z.unknown()),
  machine: z.string().optional(),
});
const CallMessageSchema: z.ZodType<CallMessage> = z.object({ id: z.int(), call: CallSchema.optional() });

export function serveCalls(socket: WebSocket, api: ApiClient): void {
  const running = new Map<number, AbortController>();

  async function answer(id: number, call: Call): Promise<void> {
    const controller = new AbortController();
    running.set(id, controller);
    const reply: ReplyMessage = await api.call(call, controller.signal).then(
      (output) => ({ id, output }),
      (error: unknown) => ({ id, error: MeshError.from(error) }),
    );
    running.delete(id);
    if (!controller.signal.aborted) socket.send(JSON.stringify(reply));
  }

  socket.on("message", (bytes: Buffer) => {
    const message = CallMessageSchema.safeParse(tryParseJson(bytes.toString())).data;
    if (!message) socket.close(POLICY_VIOLATION);
    else if (message.call) void answer(message.id, message.call);
    else running.get(message.id)?.abort();
  });
  socket.once("close", () => running.forEach((controller) => controller.abort()));
}

export async function serveStream(socket: WebSocket, api: ApiClient, callText: string): Promise<void> {
  const controller = new AbortController();
  socket.once("close", () => controller.abort()).pause();
  try {
    const call = parseInput(CallSchema, tryParseJson(callText));
    if (api.operationOf(call).stream) await passFrames(socket, await api.stream(call, controller.signal));
    else await passEntries(socket, await api.fetch(call, controller.signal));
  } catch (error) {
    const failure = error instanceof MeshError ? error : new MeshError("link_lost", "The stream was cut short.");
    void say(socket, { error: failure });
  }
  socket.resume();
  socket.close();
}

async function passFrames(socket: WebSocket, stream: Duplex): Promise<void> {
  if (socket.readyState !== socket.OPEN) stream.destroy();
  socket.once("close", () => stream.destroy());
  socket.on("message", (frame: Buffer) => {
    if (frame.length > 0 && !writeBytes(stream, frame.readUInt8(), frame.subarray(1))) socket.pause();
  });
  stream.on("drain", () => socket.resume()).on("end", () => stream.destroy());
  socket.resume();

  let unsent = 0;
  const pass = (type: number, payload: Buffer): void => {
    unsent++;
    stream.pause();
    socket.send(Buffer.concat([Buffer.of(type), payload]), () => {
      if (--unsent === 0) stream.resume();
    });
  };
  readFrames(stream, pass, (error) => stream.destroy(error));
  await once(stream, "close");
}

/** The trail may be a peer's, so each line is bounded and checked. */
async function passEntries(socket: WebSocket, trail: Readable): Promise<void> {
  socket.resume();
  await say(socket, { entries: [] });
  let partLine = "";
  for await (const text of trail.setEncoding("utf8") as AsyncIterable<string>) {
    const lines = (partLine + text).split("\n");
    partLine = lines.pop() ?? "";
    if (partLine.length > MAX_ENTRY_CHARS) throw new MeshError("bad_reply", "An entry of the trail has no end.");
    await say(socket, { entries: lines.flatMap((line) => AuditEntry.safeParse(tryParseJson(line)).data ?? []) });
  }
}

/** Resolves when the message has gone out, or cannot. */
function say(socket: WebSocket, message: StreamMessage): Promise<unknown> {
  return new Promise((resolve) => socket.send(JSON.stringify(message), resolve));
}
