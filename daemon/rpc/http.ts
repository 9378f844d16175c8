/** The client's half of one HTTP exchange, on a socket or on a stream to a peer. */
import { request, type IncomingMessage, type RequestOptions } from "node:http";
import type { Duplex } from "node:stream";
import { MeshError } from "../base/errors.js";
import { STREAM_PROTOCOL } from "../base/frames.js";

/** Holds a command's largest buffered result, even when JSON has to escape most of it. */
export const MAX_REPLY_BYTES = 256 * 1024 * 1024;
export const MAX_ERROR_BYTES = 64 * 1024;

export function send(options: RequestOptions, body?: unknown): Promise<IncomingMessage> {
  const headers = body === undefined ? options.headers : { ...options.headers, "content-type": "application/json" };
  return new Promise((resolve, reject) => {
    request({ ...options, headers }, resolve)
      .on("error", reject)
      .end(body === undefined ? undefined : JSON.stringify(body));
  });
}

/** Throws the reply's error, if it is one. */
export async function expectSuccess(response: IncomingMessage): Promise<IncomingMessage> {
  const status = response.statusCode ?? 0;
  if (isSuccess(status)) return response;
  throw errorIn(await readJson(response, MAX_ERROR_BYTES), status);
}

export function isSuccess(status: number): boolean {
  return status >= 200 && status < 300;
}

export function errorIn(reply: unknown, status: number): MeshError {
  return MeshError.fromDetail((reply as { error?: unknown } | null)?.error, status);
}

export function replyTooLarge(maxBytes: number): MeshError {
  return new MeshError("bad_reply", `The reply is over the limit of ${maxBytes} bytes.`);
}

export async function readBody(response: IncomingMessage, maxBytes = MAX_REPLY_BYTES): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of response as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > maxBytes) throw replyTooLarge(maxBytes);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

export async function readJson(response: IncomingMessage, maxBytes?: number): Promise<unknown> {
  return parseReply(await readBody(response, maxBytes), response.statusCode);
}

export function parseReply(body: Buffer, status: number | undefined): unknown {
  try {
    return JSON.parse(body.toString());
  } catch {
    throw new MeshError("bad_reply", `The reply (status ${status}) is not JSON.`);
  }
}

/** Opens a framed stream. `opening` follows the request without waiting for the answer, to save a round trip. */
export function upgrade(options: RequestOptions, opening?: Buffer): Promise<Duplex> {
  const headers = { ...options.headers, connection: "upgrade", upgrade: STREAM_PROTOCOL };
  return new Promise((resolve, reject) => {
    const outgoing = request({ ...options, method: "GET", headers });
    outgoing.on("error", reject);
    outgoing.on("response", (response) => {
      const notAStream = new MeshError("bad_reply", "The other side answered without opening a stream.");
      expectSuccess(response)
        .then(() => reject(notAStream), reject)
        .finally(() => outgoing.destroy());
    });
    outgoing.on("upgrade", (_response, socket, head) => {
      // Every user of a stream acts on `close`, which follows any error.
      socket.on("error", () => {});
      socket.allowHalfOpen = true;
      if (head.length > 0) socket.unshift(head);
      resolve(socket);
    });
    // Node writes the request right after this event, so the opening follows it in the same packet.
    outgoing.on("socket", (socket) => {
      socket.cork();
      process.nextTick(() => {
        if (opening) socket.write(opening);
        socket.uncork();
      });
    });
    outgoing.end();
  });
}

export type Scalars = Record<string, string | number | boolean | undefined>;
/** A list goes as its name, repeated. */
export type Query = Record<string, Scalars[string] | string[]>;

/** Splits a route's key, such as `GET /v1/jobs/:job`, into a method and a path with its values filled in. */
export function requestLine(key: string, params: Scalars = {}, query: Query = {}): { method: string; path: string } {
  const [method = "", pattern = ""] = key.split(" ");
  const path = pattern.replace(/:(\w+)/g, (_, name: string) => encodeURIComponent(params[name] ?? ""));
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    [value ?? []].flat().map((item) => `${name}=${encodeURIComponent(item)}`),
  );
  return { method, path: pairs.length > 0 ? `${path}?${pairs.join("&")}` : path };
}
