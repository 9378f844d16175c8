/**
 * JSON requests to this machine's own daemon, on sockets that are kept open. It is written by hand because Node's HTTP
 * client adds a twelfth to a small command through MCP, and undici saves only half of that. It speaks HTTP/1.0, so a
 * reply ends at its stated length or with the connection. It is no client for any other server.
 */
import { connect, type Socket } from "node:net";
import { MeshError } from "../base/errors.js";
import { isSuccess, MAX_ERROR_BYTES, MAX_REPLY_BYTES, replyTooLarge } from "../rpc/http.js";
import type { DaemonAddress } from "../state/daemon-address.js";

/** Long before the daemon would close it, so that a request never races that close. */
const IDLE_MS = 45_000;
const MAX_IDLE_SOCKETS = 8;

export interface JsonRequest {
  method: string;
  /** Already escaped. */
  path: string;
  body: unknown;
  signal: AbortSignal | undefined;
}

export interface RawReply {
  status: number;
  body: Buffer;
}

export class JsonCaller {
  readonly #idle: Connection[] = [];

  constructor(private readonly locate: () => DaemonAddress) {}

  async send(request: JsonRequest): Promise<RawReply> {
    if (request.signal?.aborted) throw aborted();
    let connection = this.#idle.pop();
    while (connection && !connection.isUsable) connection = this.#idle.pop();
    // An open socket still leads to the very process that was found, so only a new one needs a look.
    connection ??= new Connection(this.locate());
    const reply = await connection.exchange(request);
    if (this.#idle.length < MAX_IDLE_SOCKETS) this.#idle.push(connection);
    else connection.close();
    return reply;
  }
}

class Connection {
  readonly #socket: Socket;
  readonly #headers: string;
  #onData: ((chunk: Buffer) => void) | undefined;
  #onClose: ((error: Error | undefined) => void) | undefined;
  #usedAt = Date.now();

  constructor({ url, token }: DaemonAddress) {
    this.#headers = `Host: 127.0.0.1\r\nConnection: keep-alive\r\nAuthorization: Bearer ${token}\r\n`;
    this.#socket = connect({ host: "127.0.0.1", port: Number(new URL(url).port), noDelay: true })
      .on("data", (chunk) => (this.#onData ? this.#onData(chunk) : this.close()))
      .on("error", (error) => this.#onClose?.(error))
      .on("close", () => this.#onClose?.(undefined));
  }

  /** Closes it if it is not. */
  get isUsable(): boolean {
    if (Date.now() - this.#usedAt > IDLE_MS) this.close();
    return this.#socket.writable;
  }

  close(): void {
    this.#socket.destroy();
  }

  exchange({ method, path, body, signal }: JsonRequest): Promise<RawReply> {
    const json = body === undefined ? "" : JSON.stringify(body);
    const about = `${json && "Content-Type: application/json\r\n"}Content-Length: ${Buffer.byteLength(json)}\r\n`;
    this.#socket.ref().write(`${method} ${path} HTTP/1.0\r\n${this.#headers}${about}\r\n${json}`);
    return new Promise((resolve, reject) => {
      const reader = new ReplyReader();
      const settle = (outcome: RawReply | Error): void => {
        this.#onData = this.#onClose = undefined;
        signal?.removeEventListener("abort", onAbort);
        this.#usedAt = Date.now();
        if (outcome instanceof Error || !reader.keepsAlive) this.close();
        else this.#socket.unref();
        if (outcome instanceof Error) reject(outcome);
        else resolve(outcome);
      };
      const onAbort = (): void => settle(aborted());
      signal?.addEventListener("abort", onAbort);
      this.#onData = (chunk) => {
        const outcome = reader.push(chunk);
        if (outcome) settle(outcome);
      };
      this.#onClose = (error) => settle(error ?? reader.end());
    });
  }
}

export class ReplyReader {
  keepsAlive = false;
  #chunks: Buffer[] = [];
  #size = 0;
  #status: number | undefined;
  #length: number | undefined;

  /** Undefined while there is more to come. */
  push(chunk: Buffer): RawReply | Error | undefined {
    this.#chunks.push(chunk);
    this.#size += chunk.length;
    if (this.#status === undefined) this.#readHead();
    const limit = isSuccess(this.#status ?? 0) ? MAX_REPLY_BYTES : MAX_ERROR_BYTES;
    if (this.#size > limit) return replyTooLarge(limit);
    if (this.#size < (this.#length ?? Infinity)) return undefined;
    return this.#size === this.#length ? this.end() : new MeshError("bad_reply", "The reply is longer than it says.");
  }

  end(): RawReply | Error {
    if (this.#status === undefined || this.#size < (this.#length ?? 0)) return new Error("The reply was cut short.");
    return { status: this.#status, body: Buffer.concat(this.#chunks) };
  }

  #readHead(): void {
    const bytes = Buffer.concat(this.#chunks);
    const end = bytes.indexOf("\r\n\r\n");
    if (end < 0) return;
    const head = bytes.toString("latin1", 0, end);
    const [, length] = /^content-length: *(\d+)$/im.exec(head) ?? [];
    this.#status = Number(head.slice(9, 12));
    // These have no body, whatever length a peer gave them.
    if (this.#status === 204 || this.#status === 304) this.#length = 0;
    else if (length !== undefined) this.#length = Number(length);
    this.keepsAlive = /^connection: *keep-alive$/im.test(head);
    this.#chunks = [bytes.subarray(end + 4)];
    this.#size -= end + 4;
  }
}

/** With the code that Node's own client gives. */
function aborted(): Error {
  return Object.assign(new Error("The request was aborted."), { code: "ABORT_ERR" });
}
