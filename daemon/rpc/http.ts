/** The client's half of one HTTP exchange, on a socket or on a stream to a peer. */
import { request, type IncomingMessage, type RequestOptions } from "node:http";
import type { Duplex } from "node:stream";
import { MeshError, tryParseJson } from "../base/errors.js";
import { STREAM_PROTOCOL } from "../base/frames.js";

/** Holds a command's largest buffered result, even when JSON has to escape most of it. */
const MAX_REPLY_BYTES = 256 * 1024 * 1024;
const MAX_ERROR_BYTES = 64 * 1024;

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
  if (status >= 200 && status < 300) return response;
  const reply = (await readJson(response, MAX_ERROR_BYTES)) as { error?: unknown } | null;
  throw MeshError.fromDetail(reply?.error, status);
}

export async function readBody(message: IncomingMessage, maxBytes = MAX_REPLY_BYTES): Promise<Buffer> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of message as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > maxBytes) throw new MeshError("bad_reply", `The reply is over the limit of ${maxBytes} bytes.`);
    chunks.push(chunk);
  }
  return Buffer.concat(chunks);
}

export async function readJson(response: IncomingMessage, maxBytes?: number): Promise<unknown> {
  const json = tryParseJson((await readBody(response, maxBytes)).toString());
  if (json === undefined) throw new MeshError("bad_reply", `The reply (status ${response.statusCode}) is not JSON.`);
  return json;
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

/** The other methods carry their input in the query. */
export function hasJsonBody(route: string): boolean {
  return route.startsWith("POST ") || route.startsWith("PATCH ");
}

/** The names in a route's path, such as `job` in `GET /v1/jobs/:job`. */
export function parametersOf(route: string): string[] {
  return route.match(/(?<=:)\w+/g) ?? [];
}

/** Builds the request for an operation's input. With `machine`, the path is the one that the loopback server proxies. */
export function toRequest(
  route: string,
  input: object,
  machine?: string,
): { method: string; path: string; body?: object } {
  const [method = "", pattern = ""] = route.split(" ");
  const values = input as Record<string, string | string[] | undefined>;
  const ownPath = pattern.replace(/:(\w+)/g, (_, name: string) => encodeURIComponent(String(values[name])));
  const path =
    machine === undefined ? ownPath : `/v1/machines/${encodeURIComponent(machine)}${ownPath.slice("/v1".length)}`;
  const fields = Object.entries(values).filter(([name]) => !parametersOf(route).includes(name));
  if (hasJsonBody(route)) return { method, path, body: Object.fromEntries(fields) };

  // A list goes as its name, repeated.
  const pairs = fields.flatMap(([name, value]) =>
    [value ?? []].flat().map((item) => `${name}=${encodeURIComponent(item)}`),
  );
  return { method, path: pairs.length > 0 ? `${path}?${pairs.join("&")}` : path };
}
