/** Joins the two ends of each lane that passes through this relay. At least one end must be of the fleet. */
import { randomBytes } from "node:crypto";
import type { Socket } from "node:net";
import { pipeline } from "node:stream";
import type { MachineId } from "../../../certs/identity.js";
import { ignore } from "../../base/async.js";
import { readExactly } from "../sockets.js";
import type { GuestRate } from "./guest-rate.js";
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

export interface RelayRoster {
  isMember(key: MachineId): boolean;
  isRemoved(key: MachineId): boolean;
}

interface End {
  socket: Socket;
  ticket: Ticket;
  onAuthenticated(): void;
}

export class TcpRelay {
  /** A guest's end counts only once it is joined, since anybody can name a member. */
  readonly #ends = new Map<Socket, Ticket>();
  readonly #waiting = new Map<string, End>();
  #membershipCheck: NodeJS.Timeout | undefined;

  constructor(
    private readonly roster: RelayRoster,
    private readonly guestRate: GuestRate,
  ) {}

  /** `onAuthenticated` is called once the client has shown that it is of the fleet, or a machine of the fleet has met it. */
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
    this.#meet({ socket, ticket, onAuthenticated });
  }

  close(): void {
    for (const socket of this.#ends.keys()) socket.destroy();
  }

  #mayPass({ from, to }: Ticket): boolean {
    const ends = [from, to];
    return ends.some((key) => this.roster.isMember(key)) && !ends.some((key) => this.roster.isRemoved(key));
  }

  #hasRoomFor(key: MachineId): boolean {
    const own = [...this.#ends.values()].filter(({ from }) => from === key);
    return this.#ends.size < TCP_RELAY_LIMITS.ends && own.length < TCP_RELAY_LIMITS.endsPerKey;
  }

  #meet(end: End): void {
    const { socket, ticket } = end;
    const name = ticket.from + ticket.to + ticket.token;
    const wanted = ticket.to + ticket.from + ticket.token;
    const other = this.#waiting.get(wanted);
    // A pipeline alone adds most of the usual ten listeners.
    socket.setMaxListeners(20).on("timeout", () => socket.destroy());
    if (other || this.roster.isMember(ticket.from)) this.#add(end);
    if (!other || other.socket.destroyed) {
      this.#waiting.set(name, end);
      socket.setTimeout(TCP_RELAY_LIMITS.waitMs).once("close", () => {
        if (this.#waiting.get(name) === end) this.#waiting.delete(name);
      });
      return;
    }
    this.#waiting.delete(wanted);
    this.#add(other);
    const isGuests = !this.roster.isMember(ticket.from) || !this.roster.isMember(ticket.to);
    forward(socket, other.socket, isGuests ? this.guestRate : undefined);
    forward(other.socket, socket, isGuests ? this.guestRate : undefined);
  }

  #add(end: End): void {
    const { socket, ticket } = end;
    if (this.#ends.has(socket)) return;
    end.onAuthenticated();
    this.#ends.set(socket, ticket);
    this.#membershipCheck ??= setInterval(() => this.#closeRemoved(), MEMBERSHIP_CHECK_MS);
    socket.once("close", () => {
      this.#ends.delete(socket);
      if (this.#ends.size > 0) return;
      clearInterval(this.#membershipCheck);
      this.#membershipCheck = undefined;
    });
  }

  #closeRemoved(): void {
    for (const [socket, ticket] of this.#ends) if (!this.#mayPass(ticket)) socket.destroy();
  }
}

function forward(from: Socket, to: Socket, rate: GuestRate | undefined): void {
  to.setTimeout(TCP_RELAY_LIMITS.idleMs).write(Buffer.of(0));
  // A lane has no half-close: when either end goes, so does the other.
  pipeline(rate ? [from, rate.throttle(), to] : [from, to], () => [from, to].forEach((end) => end.destroy()));
}
