/** Joins the two ends of each lane that passes through this relay. Only machines of the fleet may have one. */
import { randomBytes } from "node:crypto";
import type { Socket } from "node:net";
import { pipeline } from "node:stream";
import type { MachineId } from "../../../certs/identity.js";
import { ignore } from "../../base/async.js";
import { readExactly } from "../sockets.js";
import { CHALLENGE_HEADER, LANE_PROTOCOL, readTicket, TICKET_BYTES, type Ticket } from "./lane-protocol.js";

export const TCP_RELAY_LIMITS = {
  /** Twice what a machine keeps, as its old lanes may be slow to close. */
  endsPerKey: 32,
  ends: 512,
  /** For a ticket, and then for the other end. */
  waitMs: 5000,
  /** The ends give up an idle lane long before this, so it is for those that have vanished. */
  idleMs: 60_000,
} as const;

const MEMBERSHIP_CHECK_MS = 1000;

export class TcpRelay {
  readonly #ends = new Map<Socket, Ticket>();
  readonly #waiting = new Map<string, Socket>();
  #membershipCheck: NodeJS.Timeout | undefined;

  constructor(private readonly isMember: (key: MachineId) => boolean) {}

  /** `onAuthenticated` is called once the client has shown that it is of the fleet. */
  async serve(socket: Socket, onAuthenticated: () => void): Promise<void> {
    const challenge = randomBytes(16).toString("hex");
    const headers = `Connection: upgrade\r\nUpgrade: ${LANE_PROTOCOL}\r\n${CHALLENGE_HEADER}: ${challenge}`;
    socket.setNoDelay().write(`HTTP/1.1 101 Switching Protocols\r\n${headers}\r\n\r\n`);
    const bytes = await readExactly(socket, TICKET_BYTES, AbortSignal.timeout(TCP_RELAY_LIMITS.waitMs)).catch(ignore);
    const ticket = bytes && readTicket(bytes, challenge);
    if (!ticket || !this.#mayPass(ticket) || !this.#hasRoomFor(ticket.from) || socket.destroyed) {
      socket.destroy();
      return;
    }
    onAuthenticated();
    this.#add(socket, ticket);
  }

  close(): void {
    for (const socket of this.#ends.keys()) socket.destroy();
  }

  #mayPass({ from, to }: Ticket): boolean {
    return this.isMember(from) && this.isMember(to);
  }

  #hasRoomFor(key: MachineId): boolean {
    const own = [...this.#ends.values()].filter(({ from }) => from === key);
    return this.#ends.size < TCP_RELAY_LIMITS.ends && own.length < TCP_RELAY_LIMITS.endsPerKey;
  }

  #add(socket: Socket, ticket: Ticket): void {
    const name = ticket.from + ticket.to + ticket.token;
    const wanted = ticket.to + ticket.from + ticket.token;
    this.#ends.set(socket, ticket);
    this.#membershipCheck ??= setInterval(() => this.#closeRemoved(), MEMBERSHIP_CHECK_MS);
    socket.on("timeout", () => socket.destroy());
    socket.once("close", () => {
      if (this.#waiting.get(name) === socket) this.#waiting.delete(name);
      this.#ends.delete(socket);
      if (this.#ends.size > 0) return;
      clearInterval(this.#membershipCheck);
      this.#membershipCheck = undefined;
    });

    const other = this.#waiting.get(wanted);
    if (!other) {
      this.#waiting.set(name, socket.setTimeout(TCP_RELAY_LIMITS.waitMs));
      return;
    }
    this.#waiting.delete(wanted);
    forward(socket, other);
    forward(other, socket);
  }

  #closeRemoved(): void {
    for (const [socket, ticket] of this.#ends) if (!this.#mayPass(ticket)) socket.destroy();
  }
}

function forward(from: Socket, to: Socket): void {
  to.setTimeout(TCP_RELAY_LIMITS.idleMs).write(Buffer.of(0));
  // A lane has no half-close: when either end goes, so does the other.
  pipeline(from, to, () => [from, to].forEach((end) => end.destroy()));
}
