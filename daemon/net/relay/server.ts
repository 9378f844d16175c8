import { once } from "node:events";
import { constants, readFile, stat } from "node:fs/promises";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import { createServer as createTlsServer, Server as TlsServer } from "node:https";
import type { Socket } from "node:net";
import { createSecureContext } from "node:tls";
import { WebSocketServer } from "ws";
import { ignore } from "../../base/async.js";
import { MeshError, messageOf } from "../../base/errors.js";
import { TIMEOUTS } from "../../base/timeouts.js";
import { singleFlight } from "../../platform/disk.js";
import { onPath } from "../../platform/real-path.js";
import { GuestRate } from "./guest-rate.js";
import { LANE_PROTOCOL } from "./lane-protocol.js";
import { PacketRouter } from "./packet-router.js";
import { MAX_FRAME_BYTES, RELAY_SUBPROTOCOL } from "./protocol.js";
import { TcpRelay, type RelayRoster } from "./tcp-relay.js";

export interface RelayListener {
  /** Every address when absent. */
  host?: string;
  port: number;
  guestBytesPerSec: number;
  tls?: { certFile: string; keyFile: string };
}

interface Certificate {
  pair: { cert: Buffer; key: Buffer };
  changedAt: number;
}

/** Connections that have not yet proved a key. The oldest makes room, so idle ones cannot keep a member out. */
const MAX_UNAUTHENTICATED = 256;

/** The relay's HTTP side. */
export class RelayServer {
  readonly packetRouter: PacketRouter;
  readonly #tcpRelay: TcpRelay;
  readonly #server: Server;
  /** By remote address and port, which a TLS socket shares with the one beneath it. */
  readonly #unauthenticated = new Map<string, { socket: Socket; deadline: NodeJS.Timeout }>();
  readonly #renew = singleFlight(() => this.#takeRenewedCertificate());
  #certificateTime: number | undefined;

  private constructor(
    private readonly listener: RelayListener,
    certificate: Certificate | undefined,
    roster: RelayRoster,
  ) {
    this.#certificateTime = certificate?.changedAt;
    this.#server = certificate ? createTlsServer(certificate.pair, answer) : createServer(answer);
    const guestRate = new GuestRate(listener.guestBytesPerSec);
    this.packetRouter = new PacketRouter((key) => roster.isMember(key), guestRate);
    this.#tcpRelay = new TcpRelay(roster, guestRate);
    const sockets = new WebSocketServer({
      noServer: true,
      path: "/relay",
      clientTracking: false,
      autoPong: false,
      maxPayload: MAX_FRAME_BYTES,
      handleProtocols: (offered) => offered.has(RELAY_SUBPROTOCOL) && RELAY_SUBPROTOCOL,
    });
    this.#server.prependListener("connection", (socket: Socket) => this.#admit(socket));
    this.#server.on("upgrade", (request: IncomingMessage, socket: Socket, head: Buffer) => {
      const name = nameOf(socket.on("error", ignore));
      const onAuthenticated = (): void => this.#forget(name);
      if (request.headers.upgrade === LANE_PROTOCOL) void this.#tcpRelay.serve(socket, onAuthenticated);
      else sockets.handleUpgrade(request, socket, head, (client) => this.packetRouter.serve(client, onAuthenticated));
    });
  }

  static async start(listener: RelayListener, roster: RelayRoster): Promise<RelayServer> {
    const relay = new RelayServer(listener, listener.tls && (await readCertificate(listener.tls)), roster);
    try {
      await once(relay.#server.listen(listener.port, listener.host), "listening");
    } catch (error) {
      relay.close();
      throw new MeshError("port_in_use", `The relay cannot listen on port ${listener.port}: ${messageOf(error)}.`, {
        suggestion:
          "Choose another with --listen HOST:PORT. A port below 1024 takes root, or a reverse proxy in front.",
      });
    }
    relay.#server.on("error", ignore);
    return relay;
  }

  close(): void {
    this.#server.close();
    this.packetRouter.close();
    this.#tcpRelay.close();
    for (const { socket } of this.#unauthenticated.values()) socket.destroy();
  }

  #admit(socket: Socket): void {
    const name = nameOf(socket);
    const [oldest] = this.#unauthenticated;
    if (oldest && this.#unauthenticated.size >= MAX_UNAUTHENTICATED) {
      oldest[1].socket.destroy();
      this.#forget(oldest[0]);
    }
    this.#unauthenticated.set(name, {
      socket,
      deadline: setTimeout(() => socket.destroy(), TIMEOUTS.relayAuthentication),
    });
    socket.once("close", () => {
      if (this.#unauthenticated.get(name)?.socket === socket) this.#forget(name);
    });
    void this.#renew();
  }

  #forget(name: string): void {
    clearTimeout(this.#unauthenticated.get(name)?.deadline);
    this.#unauthenticated.delete(name);
  }

  /** No connection waits for this, since the files may be on a dead mount. */
  async #takeRenewedCertificate(): Promise<void> {
    const { tls } = this.listener;
    if (!tls || !(this.#server instanceof TlsServer)) return;
    try {
      if ((await timeOf(tls.certFile)) === this.#certificateTime) return;
      const { pair, changedAt } = await readCertificate(tls);
      this.#server.setSecureContext(pair);
      this.#certificateTime = changedAt;
    } catch {
      // Halfway through a renewal; the old certificate serves until both files are there.
    }
  }
}

async function timeOf(path: string): Promise<number> {
  return (await onPath(path, (real) => stat(real))).mtimeMs;
}

async function readCertificate({ certFile, keyFile }: { certFile: string; keyFile: string }): Promise<Certificate> {
  // Opening a FIFO would wait for ever.
  const read = (path: string): Promise<Buffer> =>
    onPath(path, (real) => readFile(real, { flag: constants.O_RDONLY | constants.O_NONBLOCK }));
  try {
    const changedAt = await timeOf(certFile);
    const pair = { cert: await read(certFile), key: await read(keyFile) };
    createSecureContext(pair);
    return { pair, changedAt };
  } catch (error) {
    if (error instanceof MeshError) throw error;
    throw new MeshError("invalid_argument", `Cannot serve TLS from ${certFile} and ${keyFile}: ${messageOf(error)}.`, {
      suggestion: "Give a PEM certificate chain and its private key, both readable by this user.",
    });
  }
}

function nameOf(socket: Socket): string {
  return `${socket.remoteAddress} ${socket.remotePort}`;
}

/** The engine times `/ping` to choose among relays. */
function answer(request: IncomingMessage, response: ServerResponse): void {
  response.writeHead(request.url === "/ping" ? 200 : 404, { connection: "close", "content-length": 0 }).end();
}
