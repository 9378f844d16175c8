/** The server's side of the SSH transport layer (RFC 4253), on a pair of streams. */
import { EventEmitter } from "node:events";
import type { Readable, Writable } from "node:stream";
import { VERSION } from "../daemon/base/version.js";
import type { Cipher } from "./ciphers.js";
import { KeyExchange, serverOffer } from "./key-exchange.js";
import { Message } from "./messages.js";
import { PacketReader, PacketWriter } from "./packets.js";
import { byte, ProtocolError, Reader, string, uint32 } from "./wire.js";

/** OpenSSH sends `eow@openssh.com` only to a server with its name, and without that `ssh HOST yes | head` hangs. */
const SERVER_VERSION = Buffer.from(`SSH-2.0-OpenSSH_9.2 mesh-${VERSION}`);
const MAX_VERSION_BYTES = 255;
const IGNORED: number[] = [Message.ignore, Message.unimplemented, Message.debug];

/** Returns false for a type that it does not know. */
export type MessageHandler = (type: number, message: Reader) => boolean;

/** The step that a key exchange waits for. */
type Exchange =
  | { awaits: typeof Message.kexInit; offer: Buffer }
  | { awaits: typeof Message.kexEcdhInit; exchange: KeyExchange }
  | { awaits: typeof Message.newKeys; incoming: Cipher };

/** Emits `drain` when it is no longer congested. */
export class Transport extends EventEmitter<{ drain: [] }> {
  onMessage: MessageHandler = () => false;
  /** Resolves when the client has gone, and rejects with the reason when this side gives up. */
  readonly ended: Promise<void>;
  readonly #reader = new PacketReader();
  readonly #writer = new PacketWriter();
  #settle: (error?: Error) => void = () => {};
  #isEnded = false;
  #versionSoFar = Buffer.alloc(0);
  #clientVersion: Buffer | undefined;
  #exchange: Exchange | undefined;
  #sessionId: Buffer | undefined;
  #isStrict = false;
  #hasKeys = false;
  /** Messages that wait for a key exchange to end. */
  #held: Buffer[][] | undefined;

  constructor(
    private readonly input: Readable,
    private readonly output: Writable,
  ) {
    super();
    this.ended = new Promise((resolve, reject) => (this.#settle = (error) => (error ? reject(error) : resolve())));
    output.on("error", () => this.end()).on("drain", () => this.emit("drain"));
    input.on("error", () => this.end()).on("end", () => this.end());
    input.on("data", (chunk: Buffer) => this.#receive(chunk));
    output.write(Buffer.concat([SERVER_VERSION, Buffer.from("\r\n")]));
    this.#exchange = { awaits: Message.kexInit, offer: this.#offer() };
  }

  /** Bulk data should wait for `drain`. */
  get isCongested(): boolean {
    return this.#held !== undefined || this.output.writableNeedDrain;
  }

  send(type: number, ...fields: Buffer[]): void {
    if (this.#isEnded) return;
    if (this.#held) this.#held.push([byte(type), ...fields]);
    else this.#write([byte(type), ...fields]);
  }

  /** Stops reading and sending, and settles `ended`. */
  end(error?: Error): void {
    this.#isEnded = true;
    this.input.pause();
    this.#settle(error);
  }

  /** Tells the client why the connection ends. */
  disconnect(reason: number, description: string): void {
    this.#write([byte(Message.disconnect), uint32(reason), string(description), string("")]);
    this.end();
  }

  #write(fields: Buffer[]): void {
    // The packets of one turn of the event loop go in one system call.
    if (this.output.writableCorked === 0) {
      this.output.cork();
      process.nextTick(() => this.output.uncork());
    }
    for (const piece of this.#writer.encode(fields)) this.output.write(piece);
  }

  #receive(chunk: Buffer): void {
    try {
      this.#reader.push(this.#clientVersion ? chunk : this.#readVersion(chunk));
      while (!this.#isEnded) {
        const payload = this.#reader.next();
        if (!payload) return;
        this.#dispatch(payload);
      }
    } catch (error) {
      this.end(error as Error);
    }
  }

  /** Returns what follows the client's first line. */
  #readVersion(chunk: Buffer): Buffer {
    const bytes = (this.#versionSoFar = Buffer.concat([this.#versionSoFar, chunk]));
    const end = bytes.subarray(0, MAX_VERSION_BYTES).indexOf("\n");
    if (end < 0 && bytes.length < MAX_VERSION_BYTES) return Buffer.alloc(0);
    const line = bytes.toString("latin1", 0, Math.max(end, 0)).replace(/\r$/, "");
    if (!/^SSH-(2\.0|1\.99)-/.test(line)) throw new ProtocolError("The client does not speak SSH 2.0.");
    this.#clientVersion = Buffer.from(line, "latin1");
    return bytes.subarray(end + 1);
  }

  #dispatch(payload: Buffer): void {
    const message = new Reader(payload);
    const type = message.byte();
    const step = this.#exchange;
    if (type === Message.disconnect) return this.end();
    if (IGNORED.includes(type) && (this.#hasKeys || !this.#isStrict)) return;

    if (!step) {
      if (type === Message.kexInit) this.#negotiate(payload, this.#offer());
      else if (!this.onMessage(type, message))
        this.send(Message.unimplemented, uint32((this.#reader.sequence - 1) >>> 0));
    } else if (step.awaits === Message.kexEcdhInit && step.exchange.hasWrongGuess) {
      step.exchange.hasWrongGuess = false;
    } else if (type !== step.awaits) {
      throw new ProtocolError(`Message ${type} came in the middle of a key exchange.`);
    } else if (step.awaits === Message.kexInit) {
      this.#negotiate(payload, step.offer);
    } else if (step.awaits === Message.kexEcdhInit) {
      this.#agree(step.exchange, message.bytes());
    } else {
      this.#reader.cipher = step.incoming;
      if (this.#isStrict) this.#reader.sequence = 0;
      this.#hasKeys = true;
      this.#exchange = undefined;
    }
  }

  #offer(): Buffer {
    const offer = serverOffer();
    this.#write([offer]);
    this.#held = [];
    return offer;
  }

  #negotiate(client: Buffer, server: Buffer): void {
    const versions = { client: this.#clientVersion as Buffer, server: SERVER_VERSION };
    const exchange = new KeyExchange(versions, { client, server });
    if (!this.#hasKeys && exchange.isStrict) {
      if (this.#reader.sequence !== 1) throw new ProtocolError("A message came before a strict key exchange.");
      this.#isStrict = true;
    }
    this.#exchange = { awaits: Message.kexEcdhInit, exchange };
  }

  #agree(exchange: KeyExchange, clientKey: Buffer): void {
    const { reply, sessionId, incoming, outgoing } = exchange.agree(clientKey, this.#sessionId);
    this.#sessionId = sessionId;
    this.#exchange = { awaits: Message.newKeys, incoming };
    this.#write(reply);
    this.#write([byte(Message.newKeys)]);
    this.#writer.cipher = outgoing;
    if (this.#isStrict) this.#writer.sequence = 0;
    for (const fields of this.#held ?? []) this.#write(fields);
    this.#held = undefined;
    this.emit("drain");
  }
}
