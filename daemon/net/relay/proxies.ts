import { RateLimit } from "../../base/async.js";
import { RelayProxy, type ProxyOwner } from "./proxy.js";

/** Peers name their own relays, so the number must have a bound. */
const MAX_PROXIES = 32;

/** Translates between relays' URLs and those that the engine is given. */
export class RelayProxies {
  readonly #opening = new Map<string, Promise<RelayProxy>>();
  readonly #open = new Set<RelayProxy>();
  readonly #checkLimit = new RateLimit(1, 800);

  constructor(private readonly owner: ProxyOwner) {}

  async toEngine(url: string): Promise<string> {
    const opening = this.#opening.get(url) ?? this.#add(url);
    this.#opening.set(url, opening);
    return (await opening).localUrl;
  }

  fromEngine(engineUrl: string): string {
    return [...this.#open].find(({ localUrl }) => localUrl === engineUrl)?.url ?? engineUrl;
  }

  all(): RelayProxy[] {
    return [...this.#open];
  }

  isDown(url: string): boolean {
    return this.all().some((proxy) => proxy.url === url && proxy.isDown);
  }

  get isJoining(): boolean {
    return [...this.#open].some((proxy) => proxy.isJoining);
  }

  dropStale(): void {
    for (const proxy of this.#open) proxy.dropStale();
  }

  /** Several peers may ask at once, and checks that overlap could be answered out of order. */
  dropStalled(): void {
    if (this.#checkLimit.take()) for (const proxy of this.#open) void proxy.dropStalled();
  }

  close(): void {
    for (const proxy of this.#open) this.#remove(proxy);
  }

  async #add(url: string): Promise<RelayProxy> {
    const oldest = [...this.#open].find((proxy) => !this.owner.isOwn(proxy.url));
    if (oldest && this.#open.size >= MAX_PROXIES) this.#remove(oldest);
    const opening = RelayProxy.open(url, this.owner);
    opening.catch(() => this.#opening.delete(url));
    const proxy = await opening;
    this.#open.add(proxy);
    return proxy;
  }

  #remove(proxy: RelayProxy): void {
    proxy.close();
    this.#open.delete(proxy);
    this.#opening.delete(proxy.url);
  }
}
