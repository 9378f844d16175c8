/** This machine's lanes: how many there are, and the TCP listener that peers dial for one. */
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
  readonly #handshakes = new Map<string, LaneHandshake>();
  readonly #unclaimed = new Set<Socket>();

  async listen(identity: Identity, port: number): Promise<void> {
    this.close();
    this.#identity = identity;
    const server = createServer({ noDelay: true }, (socket) => void this.#accept(socket));
    this.#server = server;
    const isListening = await once(server.listen(port), "listening").catch(ignore);
    this.port = isListening ? port : undefined;
    server.on("error", ignore);
  }

  close(): void {
    this.#server?.close();
    this.#server = undefined;
    this.port = undefined;
  }

  /** Makes the lane that `arrange` gets from the handshake. Undefined at once when there is no room for another. */
  async make(
    role: "client" | "server",
    peer: MachineId,
    token: string,
    arrange: (handshake: LaneHandshake) => Promise<Socket | undefined>,
  ): Promise<Socket | undefined> {
    if (!this.#identity || this.#handshakes.has(token) || this.#openCount + this.#handshakes.size >= MAX_LANES)
      return undefined;
    const handshake = new LaneHandshake(role, this.#identity, peer, token);
    this.#handshakes.set(token, handshake);
    const lane = await arrange(handshake).catch(() => undefined);
    handshake.end();
    this.#handshakes.delete(token);
    if (!lane || lane.destroyed) return undefined;
    this.#openCount++;
    return lane.once("close", () => this.#openCount--);
  }

  /** A caller must open with a token that a stream has agreed on, so a stranger does not even get a handshake. */
  async #accept(socket: Socket): Promise<void> {
    const [oldest] = this.#unclaimed;
    if (oldest && this.#unclaimed.size >= MAX_UNCLAIMED) {
      this.#unclaimed.delete(oldest);
      oldest.destroy();
    }
    this.#unclaimed.add(socket.on("error", ignore));
    const token = await readExactly(socket, TOKEN_BYTES, AbortSignal.timeout(SETUP_MS)).catch(ignore);
    this.#unclaimed.delete(socket);
    const handshake = token && this.#handshakes.get(token.toString("hex"));
    if (handshake) handshake.take(socket);
    else socket.destroy();
  }
}
