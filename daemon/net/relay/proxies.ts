import { isPublicRelay } from "./choice.js";
import { RelayProxy } from "./proxy.js";

/** Peers name their own relays, so the number must have a bound. */
const MAX_TETHERS = 32;

/** Translates between relays' URLs and those that the engine is given. The public relays are left to the engine. */
export class RelayProxies {
  readonly #opening = new Map<string, Promise<RelayProxy>>();
  readonly #open = new Set<RelayProxy>();

  constructor(
    private readonly isOwn: (url: string) => boolean,
    private readonly onChange: (url: string) => void,
  ) {}

  async toEngine(url: string): Promise<string> {
    if (isPublicRelay(url)) return url;
    const opening = this.#opening.get(url) ?? this.#add(url);
    this.#opening.set(url, opening);
    return (await opening).localUrl;
  }

  fromEngine(engineUrl: string): string {
    return [...this.#open].find(({ localUrl }) => localUrl === engineUrl)?.url ?? engineUrl;
  }

  dropStale(): void {
    for (const tether of this.#open) tether.dropStale();
  }

  close(): void {
    for (const tether of this.#open) this.#remove(tether);
  }

  async #add(url: string): Promise<RelayProxy> {
    const oldest = [...this.#open].find((tether) => !this.isOwn(tether.url));
    if (oldest && this.#open.size >= MAX_TETHERS) this.#remove(oldest);
    const opening = RelayProxy.open(
      url,
      () => this.onChange(url),
      () => this.isOwn(url),
    );
    opening.catch(() => this.#opening.delete(url));
    const tether = await opening;
    this.#open.add(tether);
    return tether;
  }

  #remove(tether: RelayProxy): void {
    tether.close();
    this.#open.delete(tether);
    this.#opening.delete(tether.url);
  }
}
