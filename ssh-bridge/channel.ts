/** One channel (RFC 4254, section 5) as a stream, whose back-pressure is the channel's windows. */
import { Duplex, Writable } from "node:stream";
import { finished } from "node:stream/promises";
import { ignore } from "../daemon/base/async.js";
import { Message } from "./messages.js";
import type { Transport } from "./transport.js";
import { boolean, ProtocolError, string, uint32, type Reader } from "./wire.js";

/** The most that a channel holds of what the client has sent. */
export const WINDOW_BYTES = 1024 * 1024;
export const MAX_DATA_BYTES = 128 * 1024;
const STDERR = 1;

/** The client's end of a channel. */
export interface Remote {
  id: number;
  window: number;
  maxDataBytes: number;
}

interface PendingWrite {
  bytes: Buffer;
  isStderr: boolean;
  done: () => void;
}

/**
 * `end()` sends EOF and `destroy()` closes the channel. When the client closes it, it emits `remoteClose`, takes no more
 * writes, and is destroyed once all that came has been read.
 */
export class Channel extends Duplex {
  /** Shares the channel's window. A channel that uses it ends with `endOutput`. */
  readonly stderr = new Writable({ write: (bytes: Buffer, _encoding, done) => this.#enqueue(bytes, true, done) });
  /** Returns whether the request is granted. */
  onRequest: (name: string, fields: Reader) => boolean = () => false;
  /**
   * Keeps it open after the client's close, discarding writes, until it is destroyed. A client closes once both
   * directions have ended, and still waits for the exit status.
   */
  outlivesRemote = false;
  readonly #writes: PendingWrite[] = [];
  #window = WINDOW_BYTES;
  #hasSentClose = false;
  #hasReceivedEof = false;
  #discardsWrites = false;

  /** With `autoClose` it closes when both directions have ended. */
  constructor(
    private readonly transport: Transport,
    private readonly remote: Remote,
    autoClose: boolean,
  ) {
    super({ autoDestroy: autoClose });
    // Every user of a channel acts on `close`, which follows any error.
    this.on("error", ignore);
    this.stderr.on("error", ignore);
  }

  /** Sends a request that wants no reply. It does not wait for data that is queued. */
  notify(name: string, ...fields: Buffer[]): void {
    this.#send(Message.channelRequest, string(name), boolean(false), ...fields);
  }

  /** Resolves once all that was written, to stderr too, has been sent or can no longer be. */
  async flushed(): Promise<void> {
    await Promise.all([flushOf(this), flushOf(this.stderr)]);
  }

  /** Sends EOF, after all that was written to either stream. */
  async endOutput(): Promise<void> {
    await finished(this.stderr.end()).catch(ignore);
    await finished(this.end(), { readable: false }).catch(ignore);
  }

  /** For the connection: a message for this channel, read up to the channel's number. */
  receive(type: number, message: Reader): void {
    if (type === Message.channelData) this.#receiveData(message.bytes(), true);
    else if (type === Message.channelExtendedData) {
      message.uint32();
      this.#receiveData(message.bytes(), false);
    } else if (type === Message.channelWindowAdjust) {
      this.remote.window += message.uint32();
      this.flush();
    } else if (type === Message.channelRequest) this.#receiveRequest(message);
    else if (type === Message.channelEof) this.#receiveEof();
    else if (type === Message.channelClose) this.#receiveClose();
  }

  /** For the connection: sends what the window and the transport have room for. */
  flush(): void {
    const { remote } = this;
    while (remote.window > 0 && !this.transport.isCongested && !this.#hasSentClose) {
      const [write] = this.#writes;
      if (!write) return;
      const piece = write.bytes.subarray(0, Math.min(remote.window, remote.maxDataBytes, MAX_DATA_BYTES));
      if (write.isStderr) this.#send(Message.channelExtendedData, uint32(STDERR), uint32(piece.length), piece);
      else this.#send(Message.channelData, uint32(piece.length), piece);
      remote.window -= piece.length;
      write.bytes = write.bytes.subarray(piece.length);
      if (write.bytes.length === 0) this.#writes.shift()?.done();
    }
  }

  override _write(bytes: Buffer, _encoding: string, done: () => void): void {
    this.#enqueue(bytes, false, done);
  }

  override _final(done: () => void): void {
    if (!this.#discardsWrites) this.#send(Message.channelEof);
    done();
  }

  override _read(): void {
    this.#reopenWindow();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    this.#sendClose();
    this.stderr.destroy();
    for (const write of this.#writes.splice(0)) write.done();
    done(error);
  }

  #enqueue(bytes: Buffer, isStderr: boolean, done: () => void): void {
    if (bytes.length === 0 || this.#discardsWrites) return done();
    this.#writes.push({ bytes, isStderr, done });
    this.flush();
  }

  #receiveData(bytes: Buffer, isWanted: boolean): void {
    if (bytes.length > this.#window) throw new ProtocolError("A channel's data overran its window.");
    this.#window -= bytes.length;
    if (!isWanted || this.#hasReceivedEof || this.push(bytes)) this.#reopenWindow();
  }

  #reopenWindow(): void {
    const room = WINDOW_BYTES - this.#window - this.readableLength;
    if (room < WINDOW_BYTES / 4 || this.#hasReceivedEof) return;
    this.#window += room;
    this.#send(Message.channelWindowAdjust, uint32(room));
  }

  #receiveRequest(message: Reader): void {
    const name = message.text();
    const wantsReply = message.boolean();
    const isGranted = !this.#hasSentClose && this.onRequest(name, message);
    if (wantsReply) this.#send(isGranted ? Message.channelSuccess : Message.channelFailure);
  }

  #receiveEof(): void {
    this.#hasReceivedEof = true;
    this.push(null);
  }

  #receiveClose(): void {
    this.#receiveEof();
    this.emit("remoteClose");
    if (this.outlivesRemote) {
      this.#discardsWrites = true;
      for (const write of this.#writes.splice(0)) write.done();
      return;
    }
    this.#sendClose();
    if (this.readableEnded || (this.readableLength === 0 && !this.readableFlowing)) this.destroy();
    else this.once("end", () => this.destroy());
  }

  #sendClose(): void {
    this.#send(Message.channelClose);
    this.#hasSentClose = true;
  }

  #send(type: number, ...fields: Buffer[]): void {
    if (!this.#hasSentClose) this.transport.send(type, uint32(this.remote.id), ...fields);
  }
}

async function flushOf(stream: Writable): Promise<void> {
  if (stream.writable) await new Promise((resolve) => stream.write(Buffer.alloc(0), resolve));
  else await finished(stream, { readable: false }).catch(ignore);
}
