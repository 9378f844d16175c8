/**
 * A loopback proxy between the engine and one relay. It stays up during an outage, so the engine never backs off.
 *
 * Otherwise the engine would wait up to half a minute after an outage. While the relay is down the proxy acts as an
 * empty relay and polls the real one. When that returns the proxy closes the connection, and the engine reconnects at
 * once. At other times it only copies bytes. It also does the TLS, so Node's certificate authorities apply.
 */
import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo, Socket } from "node:net";
import { pipeline } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { ignore } from "../../base/async.js";
import { localAddresses } from "../path.js";
import { PROBE_MS, RelayHealth } from "./health.js";
import { pingRelay } from "./probe.js";
import { upgradeAtRelay, type Upgraded } from "./request.js";

/** Half of the engine's own deadline. */
const CONNECT_MS = 5000;
/** How long a relay is tried before it counts as down. */
const RETRY_MS = 2000;
const HANDSHAKE_HEADERS = /^(authorization|connection|upgrade|sec-websocket-.*)$/;

export interface ProxyOwner {
  /** Whether it is one of this machine's own relays, which are polled even when the engine is not waiting on them. */
  isOwn(url: string): boolean;
  /** When it is not, the engine gets an empty relay in its place. */
  isWanted(url: string): boolean;
  token(url: string): string | undefined;
  /** Called when a relay goes down or comes back. */
  onChange(url: string): void;
}

export class RelayProxy {
  readonly #server = createServer((_request, response) => {
    // The engine asks at every change of network.
    this.dropStale();
    void this.#health.check().then((isUp) => response.writeHead(isUp ? 200 : 503, { connection: "close" }).end());
  });
  readonly #upstreams = new Set<Socket>();
  /** The engine's connections that are still waiting for one to the relay. */
  readonly #connecting = new Set<Socket>();
  readonly #onStandby = new Set<Socket>();
  /** The engine's connections that are kept from a relay which is not wanted. */
  readonly #parked = new Set<Socket>();
  readonly #health: RelayHealth;
  #port = 0;
  #joinedAt = -Infinity;
  readonly #checks = { started: 0, answered: 0 };

  private constructor(
    readonly url: string,
    private readonly owner: ProxyOwner,
  ) {
    this.#health = new RelayHealth(url, {
      token: () => owner.token(url),
      isConnected: () => this.#upstreams.size > 0,
      isAwaited: () => owner.isOwn(url) || this.#onStandby.size > 0,
      onChange: (isUp) => {
        if (isUp) for (const socket of this.#onStandby) socket.destroy();
        owner.onChange(url);
      },
    });
    this.#server.on("upgrade", (request: IncomingMessage, socket: Socket) => {
      socket.on("error", ignore);
      this.#connect(request, socket).catch(() => socket.destroy());
    });
  }

  static async open(url: string, owner: ProxyOwner): Promise<RelayProxy> {
    const proxy = new RelayProxy(url, owner);
    await once(proxy.#server.listen(0, "127.0.0.1"), "listening");
    proxy.#port = (proxy.#server.address() as AddressInfo).port;
    return proxy;
  }

  /** What the engine is given in place of the relay's URL. */
  get localUrl(): string {
    return `http://127.0.0.1:${this.#port}/`;
  }

  get isJoining(): boolean {
    return performance.now() < this.#joinedAt;
  }

  get isDown(): boolean {
    return this.#health.isDown;
  }

  /** Makes the engine connect again if it is now in the wrong place. */
  setWanted(isWanted: boolean): void {
    for (const socket of isWanted ? this.#parked : [...this.#upstreams, ...this.#onStandby]) socket.destroy();
  }

  /** Drops connections made from an address that this machine no longer has, which TCP would take minutes to notice. */
  dropStale(): void {
    if (this.#upstreams.size === 0) return;
    const addresses = localAddresses().map(({ address }) => address);
    for (const upstream of this.#upstreams) if (!addresses.includes(upstream.localAddress ?? "")) upstream.destroy();
  }

  /**
   * Drops connections that are silent although the relay is within reach again, which a check shows by being answered
   * when the one before it was not. After an outage, TCP can take as long again to resend.
   */
  async dropStalled(): Promise<void> {
    if (this.isDown) void this.#health.check();
    const before = new Map([...this.#upstreams, ...this.#connecting].map((socket) => [socket, socket.bytesRead]));
    if (before.size === 0) return;
    const check = ++this.#checks.started;
    if (await pingRelay(this.url, PROBE_MS)) return;
    const wasCutOff = check > this.#checks.answered + 1;
    this.#checks.answered = Math.max(this.#checks.answered, check);
    for (const [socket, bytesRead] of before) if (wasCutOff && socket.bytesRead === bytesRead) socket.destroy();
  }

  close(): void {
    this.#health.close();
    this.#server.close();
    for (const socket of [...this.#upstreams, ...this.#onStandby, ...this.#parked]) socket.destroy();
  }

  async #connect(request: IncomingMessage, engine: Socket): Promise<void> {
    if (!this.owner.isWanted(this.url)) return serveEmpty(request, engine, this.#parked);
    const answer = this.isDown ? undefined : await this.#upgrade(request, engine);
    if (!answer && this.isDown && !engine.destroyed) return serveEmpty(request, engine, this.#onStandby);
    if (!answer || engine.destroyed) {
      answer?.socket.destroy();
      engine.destroy();
      return;
    }
    const { response, socket: upstream } = answer;
    const headers = handshakeHeaders(response).map(([name, value]) => `${name}: ${String(value)}\r\n`);
    engine.write(`HTTP/1.1 101 Switching Protocols\r\n${headers.join("")}\r\n`);
    this.#upstreams.add(upstream);
    this.#health.noteConnection("made");
    pipeline(engine, upstream, engine, ignore);
    engine.once("close", () => upstream.destroy());
    upstream.once("close", () => {
      this.#upstreams.delete(upstream);
      engine.destroy();
    });
  }

  /** The engine holds its packets while it connects, so riding out a change of network here loses none of them. */
  async #upgrade(request: IncomingMessage, engine: Socket): Promise<Upgraded | undefined> {
    const giveUpAt = performance.now() + RETRY_MS;
    this.#connecting.add(engine);
    try {
      while (!engine.destroyed) {
        const triedAt = performance.now();
        const answer = await upgradeAtRelay(this.url, Object.fromEntries(handshakeHeaders(request)), CONNECT_MS);
        if ("socket" in answer) {
          // That took two round trips. Proving the key and making a first link take about twice as many again.
          this.#joinedAt = triedAt + 4 * (performance.now() - triedAt);
          return answer;
        }
        if (answer.wasReached || performance.now() >= giveUpAt) {
          if (!engine.destroyed) this.#health.noteConnection(answer.wasReached ? "refused" : "failed");
          break;
        }
        await sleep(RETRY_MS / 40);
      }
      return undefined;
    } finally {
      this.#connecting.delete(engine);
    }
  }
}

async function serveEmpty(request: IncomingMessage, engine: Socket, among: Set<Socket>): Promise<void> {
  among.add(engine);
  engine.once("close", () => among.delete(engine));
  (await import("./standby.js")).serveEmptyRelay(request, engine);
}

function handshakeHeaders({ headers }: IncomingMessage): [string, string | string[] | undefined][] {
  return Object.entries(headers).filter(([name]) => HANDSHAKE_HEADERS.test(name));
}
