/** This machine's lanes: how many there are, and the TCP listener at which peers come for one. */
import { once } from "node:events";
import { createServer, type Server, type Socket } from "node:net";
import type { Identity, MachineId } from "../../../certs/identity.js";
import { ignore } from "../../base/async.js";
import { readExactly } from "../sockets.js";
import { LaneHandshake, SETUP_MS, TOKEN_BYTES } from "./handshake.js";

/** Each may hold two windows of data. */
const MAX_LANES = 16;
const MAX_UNCLAIMED = 64;

export class Lanes {
  /** Undefined when the TCP port is busy; lanes are then only dialled. */
  port: number | undefined;
  #identity: Identity | undefined;
  #server: Server | undefined;
  #openCount = 0;
  readonly #meetings = new Map<string, LaneHandshake>();
  readonly #unclaimed = new Set<Socket>();

  async listen(identity: Identity, port: number): Promise<void> {
    this.close();
    this.#identity = identity;
    const server = (this.#server = createServer({ noDelay: true }, (socket) => void this.#sort(socket)));
    this.port = await once(server.listen(port), "listening").then(
      () => port,
      () => undefined,
    );
    server.on("error", ignore);
  }

  close(): void {
    this.#server?.close();
    this.#server = this.port = undefined;
  }

  /** Makes the lane that `arrange` gets out of a meeting. Undefined at once when there is no room for another. */
  async make(
    role: "client" | "server",
    peer: MachineId,
    token: string,
    arrange: (meeting: LaneHandshake) => Promise<Socket | undefined>,
  ): Promise<Socket | undefined> {
    if (!this.#identity || this.#meetings.has(token) || this.#openCount + this.#meetings.size >= MAX_LANES)
      return undefined;
    const meeting = new LaneHandshake(role, this.#identity, peer, token);
    this.#meetings.set(token, meeting);
    const lane = await arrange(meeting).catch(() => undefined);
    meeting.end();
    this.#meetings.delete(token);
    if (!lane || lane.destroyed) return undefined;
    this.#openCount++;
    return lane.once("close", () => this.#openCount--);
  }

  /** A caller must open with a token that a stream has agreed on, so a stranger does not even get a handshake. */
  async #sort(socket: Socket): Promise<void> {
    const [oldest] = this.#unclaimed;
    if (oldest && this.#unclaimed.size >= MAX_UNCLAIMED && this.#unclaimed.delete(oldest)) oldest.destroy();
    this.#unclaimed.add(socket.on("error", ignore));
    const token = await readExactly(socket, TOKEN_BYTES, AbortSignal.timeout(SETUP_MS)).catch(ignore);
    this.#unclaimed.delete(socket);
    const meeting = token && this.#meetings.get(token.toString("hex"));
    if (meeting) meeting.take(socket);
    else socket.destroy();
  }
}
