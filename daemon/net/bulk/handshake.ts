/**
 * Gets one lane's socket to the other end, under mutual TLS.
 *
 * Directly, each side dials the other's listener, and both also dial each other at once from ports that they have
 * exchanged, which gets through two NATs that keep ports. They dial only the IP that QUIC is already talking to.
 * Otherwise both dial a relay of the fleet. On every socket that connects, the stream's caller is the TLS client; it
 * takes the first to finish, and says so with the token.
 */
import { setMaxListeners } from "node:events";
import { connect, type Socket } from "node:net";
import type { Identity, MachineId } from "../../../certs/identity.js";
import { ignore, within } from "../../base/async.js";
import { CHALLENGE_HEADER, LANE_PROTOCOL, writeTicket } from "../relay/lane-protocol.js";
import { upgradeAtRelay } from "../relay/request.js";
import { readExactly } from "../sockets.js";

export const TOKEN_BYTES = 16;
export const SETUP_MS = 3000;
const MAX_SOCKETS = 8;

export class LaneHandshake {
  readonly #controller = new AbortController();
  readonly #sockets = new Set<Socket>();
  #onFound: (lane: Socket) => void = ignore;
  readonly #found = new Promise<Socket>((resolve) => (this.#onFound = resolve));

  constructor(
    private readonly role: "client" | "server",
    private readonly self: Identity,
    private readonly peer: MachineId,
    private readonly token: string,
  ) {
    setMaxListeners(0, this.#controller.signal);
  }

  /** Undefined when no socket gets through in time. */
  lane(): Promise<Socket | undefined> {
    return within(SETUP_MS, this.#found);
  }

  /** Drops every socket but the lane's. */
  end(): void {
    this.#controller.abort();
    for (const socket of this.#sockets) socket.destroy();
  }

  /** Without `localPort` it is the peer's listener, which wants the token first. */
  dial(host: string, port: number, localPort?: number): void {
    const socket = connect({ host, port, localPort, noDelay: true }).on("error", ignore);
    if (!this.#track(socket)) return;
    socket.once("connect", () => {
      if (localPort === undefined) socket.write(this.token, "hex");
      this.#authenticate(socket).catch(ignore);
    });
  }

  /** A socket that came to our listener with the token. */
  take(socket: Socket): void {
    if (this.#track(socket)) this.#authenticate(socket).catch(ignore);
  }

  async dialRelay(url: string): Promise<void> {
    const upgraded = await upgradeAtRelay(url, { connection: "upgrade", upgrade: LANE_PROTOCOL }, SETUP_MS);
    if ("problem" in upgraded || !this.#track(upgraded.socket)) return;
    const { response, socket } = upgraded;
    socket.write(writeTicket(this.self, this.peer, this.token, String(response.headers[CHALLENGE_HEADER])));
    await readExactly(socket, 1, this.#controller.signal);
    await this.#authenticate(socket);
  }

  #track(socket: Socket): boolean {
    const isWanted = !this.#controller.signal.aborted && this.#sockets.size < MAX_SOCKETS;
    if (isWanted) this.#sockets.add(socket);
    else socket.destroy();
    return isWanted;
  }

  async #authenticate(socket: Socket): Promise<void> {
    const { role, token } = this;
    const { signal } = this.#controller;
    const tls = await (await import("./secure.js")).secure(socket, role, this.self, this.peer, signal);
    if (role === "server" && (await readExactly(tls, TOKEN_BYTES, signal)).toString("hex") !== token) {
      tls.destroy();
      return;
    }
    signal.throwIfAborted();
    if (role === "client") tls.write(token, "hex");
    this.#sockets.delete(socket);
    this.end();
    this.#onFound(tls);
  }
}
