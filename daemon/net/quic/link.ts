import { EventEmitter } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import type { BiStream, Connection } from "@number0/iroh";
import type { MachineId } from "../../../certs/identity.js";
import { ignore, RateLimit, within } from "../../base/async.js";
import { MeshError, orUndefined } from "../../base/errors.js";
import type { LaneBroker } from "../bulk/negotiator.js";
import type { Link, LinkEvents, Route } from "../link.js";
import { acceptWire, discard } from "../resume/greeting.js";
import { MeshStream } from "../stream.js";
import { watchEnd, type Wire } from "../wire.js";
import { decodeCloseReason, encodeCloseReason, quicWire, toEngine } from "./engine.js";

export const MAX_STREAMS = 1024;
/**
 * A request past the limit queues while others are ending. The time-out counts polls, so a stall in this process does
 * not use it up.
 */
const SLOT_WAIT = { pollMs: 250, idlePolls: 12, polls: 40 };
const TRUSTED_WINDOW = 64n * 1024n * 1024n;

/** Enough to redeem a code and then say hello. */
export const STRANGER = { streams: 3, bytes: 128 * 1024 } as const;

/** One QUIC connection, whose handshake proved the peer's key. It is held to a stranger's allowance until `trust`. */
export class QuicLink extends EventEmitter<LinkEvents> implements Link {
  readonly peer: MachineId;
  lanes: LaneBroker | undefined;
  openStreams = 0;
  resumableStreams = 0;
  #freed = 0;
  #heardAt = { monotonic: performance.now(), wall: Date.now() };
  /** Dropped at the close, because the engine frees its port only once every connection has been collected. */
  #connection: Connection | undefined;
  #allowance: { streams: number; bytes: number } | undefined = { ...STRANGER };

  constructor(
    connection: Connection,
    readonly direction: "in" | "out",
  ) {
    super();
    this.#connection = connection;
    this.peer = Buffer.from(connection.remoteId().toBytes()).toString("hex");
    connection.setMaxConcurrentUniStreams(0n);
    if (direction === "in") connection.setReceiveWindow(BigInt(2 * STRANGER.bytes));
    void connection.closed().then((text) => this.#closed(decodeCloseReason(text)));
    this.#acceptStreams(connection).catch(ignore);
  }

  get isClosed(): boolean {
    return this.#connection === undefined;
  }

  /** By both clocks, as the monotonic one stands still while a machine sleeps. */
  get silentMs(): number {
    return Math.max(performance.now() - this.#heardAt.monotonic, Date.now() - this.#heardAt.wall);
  }

  get isTrusted(): boolean {
    return this.#allowance === undefined;
  }

  trust(): void {
    if (this.isTrusted || !this.#connection) return;
    this.#allowance = undefined;
    this.#connection.setReceiveWindow(TRUSTED_WINDOW);
    this.#connection.setMaxConcurrentBiStreams(BigInt(MAX_STREAMS));
    this.#readDatagrams(this.#connection).catch(ignore);
  }

  async open(): Promise<MeshStream> {
    return new MeshStream(await this.openWire(), "caller", this.lanes);
  }

  async openWire(): Promise<Wire> {
    const notSent = (): never => {
      throw new MeshError("machine_offline", "The connection closed before the request was sent.");
    };
    const opening = this.openStreams < 2 * MAX_STREAMS && (this.#connection ?? notSent()).openBi().catch(notSent);
    const opened = opening && (await this.#waitForSlot(opening));
    if (opened) return this.#wrap(opened, "caller");
    if (opening) opening.then((late) => discard(this.#wrap(late, "caller")), ignore);
    throw new MeshError("cap_reached", `${MAX_STREAMS} requests to that machine are already in progress.`);
  }

  sendDatagram(bytes: Buffer): void {
    // It throws while the connection is closing, which the `close` event reports.
    orUndefined(() => this.#connection?.sendDatagram(toEngine([bytes])));
  }

  route(): Route | undefined {
    const paths = this.#connection?.paths() ?? [];
    const path = paths.find((candidate) => candidate.isSelected) ?? paths[0];
    return path && { address: path.remoteAddr, isRelay: path.isRelay };
  }

  close(reason: MeshError): void {
    this.#connection?.close(1n, encodeCloseReason(reason));
    this.#closed(undefined);
  }

  async #waitForSlot(opening: Promise<BiStream>): Promise<BiStream | undefined> {
    let idle = 0;
    for (let polls = 0; polls < SLOT_WAIT.polls && idle < SLOT_WAIT.idlePolls; polls++) {
      const before = this.#freed;
      const opened = await within(SLOT_WAIT.pollMs, opening);
      if (opened) return opened;
      // The engine hands slots back in batches of an eighth, so it may be full that far short of the limit.
      idle = this.#freed === before && this.openStreams > (MAX_STREAMS * 3) / 4 ? idle + 1 : 0;
    }
    return undefined;
  }

  #heard(): void {
    this.#heardAt = { monotonic: performance.now(), wall: Date.now() };
  }

  #closed(reason: MeshError | undefined): void {
    if (this.isClosed) return;
    this.#connection = undefined;
    this.emit("close", reason);
  }

  #wrap(quic: BiStream, side: "caller" | "server"): Wire {
    const wire = quicWire(quic, (bytes) => {
      this.#heard();
      if (side === "server") this.#spend("bytes", bytes);
    });
    if (++this.openStreams === 1) this.emit("busy");
    return watchEnd(wire, () => {
      this.openStreams--;
      this.#freed++;
    });
  }

  #spend(what: "streams" | "bytes", amount: number): void {
    if (!this.#allowance) return;
    this.#allowance[what] -= amount;
    if (this.#allowance[what] >= 0) return;
    this.close(new MeshError("not_trusted", `This key is unknown here, and has used up its allowance of ${what}.`));
  }

  async #acceptStreams(connection: Connection): Promise<void> {
    for (;;) {
      const quic = await connection.acceptBi();
      this.#spend("streams", 1);
      if (this.isClosed) return;
      void acceptWire(this, this.#wrap(quic, "server"));
    }
  }

  async #readDatagrams(connection: Connection): Promise<void> {
    const limit = new RateLimit(100, 1000);
    for (;;) {
      const datagram = Buffer.from(await connection.readDatagram());
      this.#heard();
      this.emit("datagram", datagram);
      // The engine drops what a flooding peer sends during this sleep.
      if (!limit.take()) await sleep(100);
    }
  }
}
