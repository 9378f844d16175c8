/** The relays that one endpoint uses, and the URLs under which the engine knows them. */
import { setTimeout as sleep } from "node:timers/promises";
import { RelayMap, RelayMode, type Endpoint, type EndpointBuilder, type RelayConfig } from "@number0/iroh";
import { ignore } from "../../base/async.js";
import { TIMEOUTS } from "../../base/timeouts.js";
import { isPublicRelay, STAND_IN_RELAYS, type RelayChoice } from "../relay/choice.js";
import { PROBE_MS } from "../relay/health.js";
import { isStockRelay } from "../relay/probe.js";
import { RelayProxies } from "../relay/proxies.js";

export const PUBLIC_RELAYS = STAND_IN_RELAYS ?? RelayMode.defaultMode().relayMap().urls();

const IDENTIFY_RETRY_MS = { first: 500, longest: 5000 };
const REVIEW_MS = 1000;

interface Owner {
  /** Whether a known machine was last seen at this relay, or requests are passing through it. */
  isInUse(url: string): boolean;
  /** The engine is no longer connected to this relay. */
  onLeft(url: string): void;
  /** A relay has gone or come back. */
  onChange(): void;
}

/**
 * Most relays are reached through a local proxy. The public service and a stock relay are given to the engine as they
 * are, because only then do they report its address.
 *
 * A machine with relays of its own reaches the public ones through proxies too. It can then join and leave them without
 * binding again, and is connected to each only while it needs to be.
 */
export class EndpointRelays {
  readonly proxies = new RelayProxies({
    isOwn: (url) => this.#urls.includes(url),
    isWanted: (url) => this.#isWanted(url),
    token: (url) => this.#tokenFor(url),
    onChange: (url) => void this.#onRelayChanged(url).catch(ignore),
  });
  isFallingBack = false;
  #endpoint: Endpoint | undefined;
  /** What the user's own URL has turned out to be. It is not used until it has answered. */
  #custom: "asking" | "silent" | "stock" | "other" = "asking";
  readonly #dialledAt = new Map<string, number>();
  #fallback: NodeJS.Timeout | undefined;
  #review: NodeJS.Timeout | undefined;

  constructor(
    public choice: RelayChoice,
    private readonly owner: Owner,
  ) {}

  /** The relay that the engine has chosen, which it may not have reached yet. */
  get home(): string | null {
    const url = this.#endpoint?.addr().relayUrl();
    return url ? this.proxies.fromEngine(url) : null;
  }

  /** Whether some relay has accepted this machine's key. The engine's `online()` would keep it from being collected. */
  get isConnected(): boolean {
    const counters = this.#endpoint?.stats() ?? {};
    const count = (name: string): number => counters[`socket:relay_conns_${name}`]?.value ?? 0;
    return count("success") > count("closed");
  }

  get isJoining(): boolean {
    return this.proxies.isJoining || (this.choice.custom !== undefined && this.#custom === "asking");
  }

  async configure(builder: EndpointBuilder): Promise<void> {
    const { usePublic, isOff, custom, urls } = this.choice;
    if (usePublic && !STAND_IN_RELAYS) return builder.applyN0();
    const map = RelayMap.empty();
    for (const url of usePublic ? PUBLIC_RELAYS : custom ? [] : urls) map.insert(await this.#configOf(url));
    builder.applyMinimal();
    builder.relayMode(isOff ? RelayMode.disabled() : RelayMode.custom(map));
  }

  attach(endpoint: Endpoint): void {
    this.#endpoint = endpoint;
    const { custom, urls } = this.choice;
    if (custom) for (const url of urls) this.#identify(url).catch(ignore);
    // The engine may have found every relay down before its bind returned.
    this.#considerFallback();
  }

  /** The endpoint must be let go, or its port is never freed. */
  detach(): void {
    this.#endpoint = undefined;
    clearTimeout(this.#fallback);
    clearInterval(this.#review);
  }

  async update(choice: RelayChoice, isFallingBack = this.isFallingBack): Promise<void> {
    const before = this.#urls;
    this.choice = choice;
    this.isFallingBack = isFallingBack;
    const after = this.#urls;
    for (const url of after) if (!before.includes(url)) await this.#insert(url);
    for (const url of before) if (!after.includes(url)) await this.#endpoint?.removeRelay(await this.#toEngine(url));
    this.#considerFallback();
  }

  /** What to give the engine for a dial through `url`. */
  async forDial(url: string | null): Promise<string | null> {
    const { isOff, custom, urls } = this.choice;
    const isUnknown = this.#custom === "asking" || this.#custom === "silent";
    if (!url || isOff || (custom && isUnknown && urls.includes(url))) return null;
    const engineUrl = await this.#toEngine(url);
    if (isPublicRelay(url) && engineUrl !== url) {
      this.#dialledAt.set(engineUrl, performance.now());
      this.review();
    }
    return engineUrl;
  }

  /** Connects the public relays that are wanted, and disconnects the rest. */
  review(): void {
    const proxies = this.choice.usePublic ? [] : this.proxies.all().filter(({ url }) => isPublicRelay(url));
    if (proxies.length === 0 || !this.#endpoint) return;
    this.#review ??= setInterval(() => this.review(), REVIEW_MS);
    for (const [url, at] of this.#dialledAt)
      if (performance.now() - at > TIMEOUTS.publicRelaySearch) this.#dialledAt.delete(url);
    for (const proxy of proxies) {
      const isWanted = this.#isWanted(proxy.url);
      if (!isWanted) this.owner.onLeft(proxy.url);
      proxy.setWanted(isWanted);
    }
  }

  get #urls(): string[] {
    return [...this.choice.urls, ...(this.isFallingBack ? PUBLIC_RELAYS : [])];
  }

  #isWanted(url: string): boolean {
    if (!isPublicRelay(url) || this.choice.urls.includes(url)) return true;
    const isDialled = [...this.#dialledAt.keys()].some((engineUrl) => this.proxies.fromEngine(engineUrl) === url);
    return isDialled || url === this.home || this.owner.isInUse(url);
  }

  #isStock(url: string): boolean {
    return this.#custom === "stock" && this.choice.urls.includes(url);
  }

  #tokenFor(url: string): string | undefined {
    return this.choice.urls.includes(url) ? this.choice.custom?.token : undefined;
  }

  async #toEngine(url: string): Promise<string> {
    const isDirect = this.#isStock(url) || (this.choice.usePublic && isPublicRelay(url));
    return isDirect ? url : this.proxies.toEngine(url);
  }

  async #configOf(url: string): Promise<RelayConfig> {
    const quicPort = this.#isStock(url) ? this.choice.custom?.quicPort : undefined;
    return { url: await this.#toEngine(url), quicPort, authToken: this.#tokenFor(url) };
  }

  async #insert(url: string): Promise<void> {
    await this.#endpoint?.insertRelay(await this.#configOf(url));
  }

  async #identify(url: string): Promise<void> {
    const { first, longest } = IDENTIFY_RETRY_MS;
    for (let waitMs = first; this.#endpoint; waitMs = Math.min(1.2 * waitMs, longest)) {
      const isStock = await isStockRelay(url, 2 * PROBE_MS);
      this.#custom = isStock === undefined ? "silent" : isStock ? "stock" : "other";
      if (isStock !== undefined) return this.#onRelayChanged(url);
      await sleep(waitMs, undefined, { ref: false });
    }
  }

  /** Inserting a relay again makes the engine choose among them now, and not at its next survey. */
  async #onRelayChanged(url: string): Promise<void> {
    if (this.#urls.includes(url)) await this.#insert(url);
    this.#considerFallback();
    this.owner.onChange();
  }

  #considerFallback(): void {
    const { mayFallBack, urls } = this.choice;
    const isStranded = Boolean(mayFallBack) && urls.every((url) => this.proxies.isDown(url));
    const change = (): void => {
      this.#fallback = undefined;
      this.update(this.choice, isStranded).then(() => this.owner.onChange(), ignore);
    };
    if (!this.#endpoint) return;
    if (isStranded && !this.isFallingBack) {
      this.#fallback ??= setTimeout(change, TIMEOUTS.relayFallback);
      return;
    }
    clearTimeout(this.#fallback);
    this.#fallback = undefined;
    if (!isStranded && this.isFallingBack) change();
  }
}
