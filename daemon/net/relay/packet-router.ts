/** Passes packets between a relay's clients. They are QUIC packets, which it cannot read. */
import { randomBytes } from "node:crypto";
import type { WebSocket } from "ws";
import type { MachineId } from "../../../certs/identity.js";
import { ignore, RateLimit } from "../../base/async.js";
import type { GuestRate } from "./guest-rate.js";
import { parseClientFrame, provesKey, readdress, relayFrame, RelayFrame, Status } from "./protocol.js";

export const RELAY_LIMITS = {
  strangers: 256,
  connectionsPerKey: 4,
  /** Past this much unsent to a client, its packets are dropped, as a router would drop them. */
  queueBytes: 1024 * 1024,
  /** Strangers' packets are dropped first, so that they cannot fill a member's queue. */
  strangerQueueBytes: 256 * 1024,
  /** About what one QUIC stream can carry through the engine. */
  strangerBytesPerSec: 4 * 1024 * 1024,
  allStrangersBytesPerSec: 16 * 1024 * 1024,
  /** The least that a frame counts for, which bounds the rate of tiny ones. */
  frameCostBytes: 512,
} as const;

const PING_MS = 15_000;
const PAUSE_MS = 100;

interface Client {
  key: MachineId;
  keyBytes: Buffer;
  socket: WebSocket;
  rate: RateLimit;
  isAwaitingPong: boolean;
  /** When the fleet last sent it anything. */
  lastUsedAt: number;
  /** Who it has reached, and must be told when it goes. */
  reached: Set<MachineId>;
}

export class PacketRouter {
  /** The newest connection of a key comes first, and gets its packets. */
  readonly #clients = new Map<MachineId, Client[]>();
  readonly #strangersRate = new RateLimit(RELAY_LIMITS.allStrangersBytesPerSec, 1000);
  readonly #pinger = setInterval(() => this.#ping(), PING_MS);

  constructor(
    private readonly isMember: (key: MachineId) => boolean,
    private readonly guestRate: GuestRate,
  ) {}

  get clientCount(): number {
    return this.#clients.size;
  }

  /** `onAuthenticated` is called once the client has shown that it holds its key. */
  serve(socket: WebSocket, onAuthenticated: () => void): void {
    const challenge = randomBytes(16);
    let client: Client | undefined;
    socket.on("error", ignore);
    socket.on("message", (data: Buffer) => {
      if (socket.readyState !== socket.OPEN) return;
      const frame = parseClientFrame(data);
      if (client && frame && frame.kind !== "auth") {
        if (!this.#spend(client, data.length)) return;
        if (frame.kind === "packet") this.#pass(client, frame.to, data);
        else if (frame.kind === "ping") send(client, relayFrame(RelayFrame.pong, data.subarray(1)));
        else client.isAwaitingPong = false;
      } else if (!client && frame?.kind === "auth" && provesKey(challenge, frame.key, frame.signature)) {
        onAuthenticated();
        client = this.#add(frame.key, socket);
      } else if (!client && frame?.kind === "auth") {
        const reason = Buffer.from("the signature does not match the key");
        socket.send(relayFrame(RelayFrame.denied, reason.length, reason), () => socket.terminate());
        socket.close();
      } else {
        socket.terminate();
      }
    });
    socket.send(relayFrame(RelayFrame.challenge, challenge));
  }

  close(): void {
    clearInterval(this.#pinger);
    for (const client of this.#all()) client.socket.terminate();
  }

  #all(): Client[] {
    return [...this.#clients.values()].flat();
  }

  #add(key: MachineId, socket: WebSocket): Client {
    const rate = new RateLimit(RELAY_LIMITS.strangerBytesPerSec, 1000);
    const keyBytes = Buffer.from(key, "hex");
    const client: Client = { key, keyBytes, socket, rate, isAwaitingPong: false, lastUsedAt: 0, reached: new Set() };
    socket.on("close", () => this.#remove(client));
    const strangers = this.#all().filter((other) => !this.isMember(other.key));
    if (!this.isMember(key) && strangers.length >= RELAY_LIMITS.strangers) {
      this.#evict(strangers.reduce((least, other) => (other.lastUsedAt < least.lastUsedAt ? other : least)));
    }
    const earlier = this.#clients.get(key) ?? [];
    this.#clients.set(key, [client, ...earlier]);
    if (earlier[0]) send(earlier[0], relayFrame(RelayFrame.status, Status.connectedElsewhere));
    for (const extra of earlier.slice(RELAY_LIMITS.connectionsPerKey - 1)) this.#evict(extra);
    send(client, relayFrame(RelayFrame.accepted));
    return client;
  }

  #evict(client: Client): void {
    client.socket.terminate();
    this.#remove(client);
  }

  #remove(client: Client): void {
    const all = this.#clients.get(client.key) ?? [];
    if (!all.includes(client)) return;
    const rest = all.filter((other) => other !== client);
    if (rest[0]) {
      this.#clients.set(client.key, rest);
      if (all[0] === client) send(rest[0], relayFrame(RelayFrame.status, Status.healthy));
      return;
    }
    this.#clients.delete(client.key);
    for (const key of client.reached) {
      const other = this.#clients.get(key)?.[0];
      if (other) send(other, relayFrame(RelayFrame.gone, client.keyBytes));
    }
  }

  /** A stranger over its rate loses the frame, and is not read for a moment. */
  #spend(client: Client, bytes: number): boolean {
    if (this.isMember(client.key) || client.rate.take(Math.max(bytes, RELAY_LIMITS.frameCostBytes))) return true;
    if (!client.socket.isPaused) setTimeout(() => client.socket.resume(), PAUSE_MS);
    client.socket.pause();
    return false;
  }

  #pass(sender: Client, to: MachineId, frame: Buffer): void {
    const receiver = this.#clients.get(to)?.[0];
    if (!receiver) return;
    if (this.isMember(sender.key)) {
      receiver.lastUsedAt = performance.now();
    } else {
      const hasRoom = receiver.socket.bufferedAmount < RELAY_LIMITS.strangerQueueBytes;
      if (!this.isMember(to) || !hasRoom || !this.#strangersRate.take(frame.length)) return;
    }
    if (!(this.isMember(sender.key) && this.isMember(to)) && !this.guestRate.takePacket(frame.length)) return;
    if (sender.reached.size < 1024) sender.reached.add(to);
    send(receiver, readdress(frame, sender.keyBytes));
  }

  #ping(): void {
    for (const client of this.#all()) {
      if (client.isAwaitingPong) this.#evict(client);
      client.isAwaitingPong = true;
      client.socket.send(relayFrame(RelayFrame.ping, randomBytes(8)), ignore);
    }
  }
}

function send({ socket }: Client, frame: Buffer): void {
  if (socket.bufferedAmount < RELAY_LIMITS.queueBytes) socket.send(frame);
}
