/**
 * One SFTP session. Requests are answered one at a time and in order, as by OpenSSH's server: clients count on that,
 * and it leaves all but one of them in the stream, whose window bounds them.
 */
import { once } from "node:events";
import type { Duplex } from "node:stream";
import { onAbort } from "../../../base/async.js";
import { errnoOf, MeshError } from "../../../base/errors.js";
import { FrameDecoder, frameHeader, messageFrame } from "../../../base/frames.js";
import { SftpFrame } from "../frames.js";
import { changeHandlers } from "./changes.js";
import { isRefusal, type Context } from "./context.js";
import { MAX_HANDLES } from "./handles.js";
import { listingHandlers, lookupHandlers } from "./lookups.js";
import { fileHandlers } from "./open-files.js";
import { encodeReply, malformed, MAX_DATA_BYTES, MAX_PACKET_BYTES, PacketReader, type Reply } from "./packets.js";
import { describe, extended, failure, ReplyType, UNSUPPORTED, type Handlers } from "./replies.js";
import { EXTENSIONS, idOf, parseRequest, type Request, type RequestName } from "./requests.js";

const VERSION = 3;
const LIMITS = [MAX_PACKET_BYTES, MAX_DATA_BYTES, MAX_DATA_BYTES, MAX_HANDLES].map(BigInt);
/** A mounted folder would otherwise repeat them for as long as it is used. */
const MAX_EXPLANATIONS = 20;

export class Session {
  readonly #handlers: Handlers<RequestName>;
  readonly #explained = new Set<string>();

  constructor(
    private readonly stream: Duplex,
    private readonly context: Context,
    user: string,
  ) {
    const extensions = [...EXTENSIONS].flatMap(([name, { version }]) => [name, version]);
    this.#handlers = {
      init: () => ({ type: ReplyType.version, fields: extensions }),
      limits: () => extended(...LIMITS),
      unsupported: () => UNSUPPORTED,
      ...fileHandlers(context),
      ...lookupHandlers(context),
      ...listingHandlers(context, user),
      ...changeHandlers(context),
    };
  }

  /** Resolves when the session is over, however it ended. */
  async run(): Promise<void> {
    const { caller, handles } = this.context;
    const withdraw = onAbort(caller.signal, () => this.#end(SftpFrame.error, caller.signal.reason));
    try {
      await this.#answerAll();
      caller.conclude("ok");
      this.#end(SftpFrame.done);
    } catch (error) {
      caller.fail(MeshError.from(error));
      this.#end(SftpFrame.error, MeshError.from(error));
      this.stream.resume();
    } finally {
      withdraw();
      handles.closeAll();
    }
  }

  async #answerAll(): Promise<void> {
    const { stream } = this;
    const { signal } = this.context.caller;
    const reader = new PacketReader();
    const pieces: Buffer[] = [];
    const decoder = new FrameDecoder((type, payload) => type === SftpFrame.data && pieces.push(payload), 0);
    for await (const chunk of stream.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
      decoder.push(chunk);
      for (const piece of pieces.splice(0)) {
        for (const packet of reader.read(piece)) {
          signal.throwIfAborted();
          const reply = await this.#answer(packet);
          signal.throwIfAborted();
          this.#send(reply.type === ReplyType.version ? VERSION : idOf(packet), reply);
          if (stream.writableNeedDrain) await once(stream, "drain", { signal });
        }
      }
    }
    if (reader.isMidPacket) throw malformed("was cut short");
  }

  async #answer(packet: Buffer): Promise<Reply> {
    let request: Request | undefined;
    try {
      request = parseRequest(packet);
      // The compiler cannot pair a name with its own arguments.
      return await this.#handlers[request.name](request.args as never);
    } catch (error) {
      if (request && isRefusal(error)) this.#auditRefusal(request, error);
      if (request && needsExplaining(error)) this.#explain(describe(error));
      return failure(error);
    } finally {
      this.context.caller.note(this.context.totals);
    }
  }

  #auditRefusal({ name, args }: Request, { code }: MeshError): void {
    const { path, from, to } = args as Record<string, unknown>;
    const text = (value: unknown): string | undefined => (Buffer.isBuffer(value) ? value.toString() : undefined);
    this.context.caller.record("sftp", "refused", {
      request: name,
      path: text(path ?? from),
      to: text(to),
      error: code,
    });
  }

  #explain(error: MeshError): void {
    if (this.#explained.has(error.message) || this.#explained.size >= MAX_EXPLANATIONS) return;
    this.#explained.add(error.message);
    if (this.stream.writable) this.stream.write(messageFrame(SftpFrame.refusal, error));
  }

  #send(id: number, reply: Reply): void {
    const pieces = encodeReply(id, reply);
    const length = pieces.reduce((sum, piece) => sum + piece.length, 0);
    const tail = reply.tail && pieces.pop();
    this.stream.cork();
    this.stream.write(Buffer.concat([frameHeader(SftpFrame.data, length), ...pieces]));
    if (tail) this.stream.write(tail);
    this.stream.uncork();
  }

  #end(type: number, message?: unknown): void {
    if (this.stream.writable) this.stream.end(messageFrame(type, message));
  }
}

/** What mesh itself refuses, and a full disk: a client would print only "Failure" or "Permission denied". */
function needsExplaining(error: unknown): boolean {
  return error instanceof MeshError || errnoOf(error) === "ENOSPC" || errnoOf(error) === "EDQUOT";
}
