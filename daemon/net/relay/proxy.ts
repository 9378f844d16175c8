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
import { upgradeAtRelay, type Upgraded } from "../sockets.js";
import { probeRelay } from "./probe.js";

/** Half of the engine's own deadline. */
const CONNECT_MS = 5000;
const PROBE_MS = 2500;
/** How long a relay is tried before it counts as down. */
const RETRY_MS = 2000;
const POLL_MS = 700;
const HANDSHAKE_HEADERS = /^(connection|upgrade|sec-websocket-.*)$/;

export interface ProxyOwner {
  /** Whether it is one of this machine's own relays, which are polled even when the engine is not waiting on them. */
  isOwn(url: string): boolean;
  /** Called when a relay goes down or comes back. */
  onChange(url: string): void;
}

export class RelayProxy {
  readonly #server = createServer((_request, response) => {
    void this.#probe().then((isUp) => response.writeHead(isUp ? 200 : 503, { connection: "close" }).end());
  });
  readonly #upstreams = new Set<Socket>();
  /** The engine's connections that are still waiting for one to the relay. */
  readonly #connecting = new Set<Socket>();
  readonly #onStandby = new Set<Socket>();
  #poll: NodeJS.Timeout | undefined;
  #port = 0;
  #joinedAt = -Infinity;
  readonly #checks = { started: 0, answered: 0 };

  private constructor(
    readonly url: string,
    private readonly owner: ProxyOwner,
  ) {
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
    const before = new Map([...this.#upstreams, ...this.#connecting].map((socket) => [socket, socket.bytesRead]));
    if (before.size === 0) return;
    const check = ++this.#checks.started;
    if ((await probeRelay(this.url, PROBE_MS)) !== undefined) return;
    const wasCutOff = check > this.#checks.answered + 1;
    this.#checks.answered = Math.max(this.#checks.answered, check);
    for (const [socket, bytesRead] of before) if (wasCutOff && socket.bytesRead === bytesRead) socket.destroy();
  }

  close(): void {
    this.#stopPolling();
    this.#server.close();
    for (const socket of [...this.#upstreams, ...this.#onStandby]) socket.destroy();
  }

  async #connect(request: IncomingMessage, engine: Socket): Promise<void> {
    let answer: Upgraded | undefined;
    // The engine holds its packets while it connects, so riding out a change of network here loses none of them.
    const giveUpAt = this.#poll ? 0 : performance.now() + RETRY_MS;
    let triedAt = 0;
    this.#connecting.add(engine);
    while (!answer && performance.now() < giveUpAt && !engine.destroyed) {
      triedAt = performance.now();
      answer = await upgradeAtRelay(this.url, Object.fromEntries(handshakeHeaders(request)), CONNECT_MS);
      if (!answer) await sleep(RETRY_MS / 40);
    }
    this.#connecting.delete(engine);
    if (engine.destroyed) {
      answer?.socket.destroy();
      return;
    }
    if (!answer) return this.#standBy(request, engine);
    // That took two round trips. Proving the key and making a first link take about twice as many again.
    this.#joinedAt = triedAt + 4 * (performance.now() - triedAt);
    const { response, socket: upstream } = answer;
    const headers = handshakeHeaders(response).map(([name, value]) => `${name}: ${String(value)}\r\n`);
    engine.write(`HTTP/1.1 101 Switching Protocols\r\n${headers.join("")}\r\n`);
    this.#upstreams.add(upstream);
    this.#setUp(true);
    pipeline(engine, upstream, engine, ignore);
    engine.once("close", () => upstream.destroy());
    upstream.once("close", () => {
      this.#upstreams.delete(upstream);
      engine.destroy();
    });
  }

  async #standBy(request: IncomingMessage, engine: Socket): Promise<void> {
    this.#onStandby.add(engine);
    engine.once("close", () => this.#onStandby.delete(engine));
    this.#setUp(false);
    (await import("./standby.js")).serveEmptyRelay(request, engine);
  }

  /** The engine asks at every change of network. */
  async #probe(): Promise<boolean> {
    this.dropStale();
    const isUp = (await probeRelay(this.url, PROBE_MS)) === undefined;
    // A slow failure says nothing of a relay that has been reached since.
    if (isUp || this.#upstreams.size === 0) this.#setUp(isUp);
    return isUp;
  }

  #setUp(isUp: boolean): void {
    if (isUp === (this.#poll === undefined) || !this.#server.listening) return;
    if (isUp) {
      this.#stopPolling();
      for (const socket of this.#onStandby) socket.destroy();
    } else {
      this.#poll = setInterval(() => {
        if (this.owner.isOwn(this.url) || this.#onStandby.size > 0) void this.#probe();
        else this.#stopPolling();
      }, POLL_MS);
    }
    this.owner.onChange(this.url);
  }

  #stopPolling(): void {
    clearInterval(this.#poll);
    this.#poll = undefined;
  }
}

function handshakeHeaders({ headers }: IncomingMessage): [string, string | string[] | undefined][] {
  return Object.entries(headers).filter(([name]) => HANDSHAKE_HEADERS.test(name));
}
