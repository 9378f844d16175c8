import { createHash } from "node:crypto";
import type { EventEmitter } from "node:events";
import { isIPv4 } from "node:net";
import type { Bonjour, Browser, Service } from "bonjour-service";
import type { MachineId } from "../../certs/identity.js";
import { ignore } from "../base/async.js";
import { messageOf } from "../base/errors.js";
import { localAddresses } from "./path.js";

const SERVICE = { type: "mesh", protocol: "udp" } as const;
const MAX_INTERFACES = 8;
const QUERY_GAP_MS = 1000;
/** A browser remembers all that it hears, so it is replaced this often even when nothing is being sought. */
const BROWSER_LIFE_MS = 60_000;

/** What a machine calls itself on a LAN. Those who know its key can recognise it; nobody else learns the key. */
export function lanName(id: MachineId): string {
  return createHash("sha256").update(`mesh lan name 1\0${id}`).digest("hex").slice(0, 20);
}

/** Announces this machine on each LAN and listens for others. Whatever it hears is only a hint. */
export class LanDiscovery {
  /** Why it is not working, if it is not. That is never an error. */
  problem: string | undefined = "it has not started yet";
  #responders: Bonjour[] = [];
  #browsers: Browser[] = [];
  #announced = "";
  #queriedAt = -Infinity;
  #timer: NodeJS.Timeout | undefined;

  constructor(private readonly onFound: (name: string, addresses: string[]) => void) {}

  /** Call again whenever the key, the port or the network changes. */
  async announce(id: MachineId, port: number): Promise<void> {
    const local = localAddresses()
      .filter(({ family, internal }) => family === "IPv4" && !internal)
      .map(({ address }) => address);
    const wanted = [id, port, ...local].join();
    if (wanted === this.#announced) return;
    this.#announced = wanted;
    const library = local.length > 0 ? await import("bonjour-service") : undefined;
    if (wanted !== this.#announced) return;
    this.#closeSockets();
    this.problem = library ? undefined : "this machine has no IPv4 network";
    if (!library) return;

    // One for each interface: by itself the library sends only along the default route, which a bare LAN lacks.
    this.#responders = local.slice(0, MAX_INTERFACES).map((address) => {
      const responder = new library.Bonjour({ interface: address, bind: "0.0.0.0" } as object, ignore);
      // The library leaves its socket's errors to end the process.
      (responder as unknown as { server: { mdns: EventEmitter } }).server.mdns.on("error", (error) => {
        this.problem = messageOf(error);
      });
      const name = lanName(id);
      responder.publish({ ...SERVICE, name, host: `mesh-${name}.local`, port, probe: false, disableIPv6: true });
      return responder;
    });
    this.#browse();
  }

  query(): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#browse(), Math.max(0, this.#queriedAt + QUERY_GAP_MS - performance.now()));
  }

  stop(): void {
    this.#announced = "";
    this.#closeSockets();
  }

  /** A browser reports each name once, and a machine that has moved keeps its name. So each query takes a new one. */
  #browse(): void {
    this.#queriedAt = performance.now();
    for (const browser of this.#browsers) browser.stop();
    const report = ({ name, port, referer, addresses = [] }: Service): void => {
      const hosts = [referer?.address ?? "", ...addresses].filter(isIPv4).slice(0, 4);
      const socketAddresses = [...new Set(hosts)].map((host) => `${host}:${port}`);
      if (port > 0) this.onFound(name, socketAddresses);
    };
    this.#browsers = this.#responders.map((responder) => responder.find(SERVICE, report).on("srv-update", report));
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => this.#browse(), BROWSER_LIFE_MS);
  }

  #closeSockets(): void {
    clearTimeout(this.#timer);
    for (const responder of this.#responders) responder.unpublishAll(() => responder.destroy());
    this.#responders = [];
    this.#browsers = [];
  }
}
