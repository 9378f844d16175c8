import { rmSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import { z } from "zod";
import type { MachineId } from "../../../../certs/identity.js";
import { within } from "../../../base/async.js";
import { MeshError, messageOf } from "../../../base/errors.js";
import { TIMEOUTS } from "../../../base/timeouts.js";
import { RELAY_GUEST_MB_PER_SEC } from "../../../base/limits.js";
import type { Trust } from "../../../fleet/membership/trust.js";
import type { Handshake } from "../../../fleet/presence/handshake.js";
import type { Peers } from "../../../fleet/presence/peers.js";
import type { PublicAddress } from "../../../fleet/presence/public-address.js";
import type { Reachability } from "../../../fleet/presence/reachability.js";
import type { RosterSync } from "../../../fleet/presence/roster-sync.js";
import type { Network } from "../../../net/link.js";
import type { RelayServer } from "../../../net/relay/server.js";
import type { Named } from "../../../rpc/caller.js";
import type { Parsed } from "../../../rpc/operation.js";
import type { AddressBook } from "../../../state/address-book.js";
import { readJson } from "../../../state/read.js";
import { replaceJson } from "../../../state/replace.js";
import type { Settings } from "../../../state/settings.js";
import { GuestRate, type RelayStatus } from "../api.js";
import type * as api from "../api.js";

export interface RelayDependencies {
  home: string;
  trust: Trust;
  settings: Pick<Settings, "relay">;
  book: Pick<AddressBook, "get">;
  network: Pick<Network, "port" | "relays" | "isFallingBack">;
  handshake: Pick<Handshake, "relayOffer">;
  peers: Pick<Peers, "announce">;
  sync: Pick<RosterSync, "publish">;
  publicAddress: Pick<PublicAddress, "declare">;
  reachability: Pick<Reachability, "settled">;
}

const RelayConfig = z.object({
  url: z.url(),
  host: z.string().optional(),
  port: z.int().min(1).max(65535),
  tls: z.object({ certFile: z.string(), keyFile: z.string() }).optional(),
  guestRate: GuestRate.optional(),
});
type RelayConfig = z.infer<typeof RelayConfig>;

const USUAL_PORT = 8782;

/** Serves a relay from this machine, across restarts, and keeps the roster's word on relays true. */
export class RelayHost {
  readonly #path: string;
  #config: RelayConfig | undefined;
  #server: RelayServer | undefined;
  #problem: string | undefined;
  #retry: NodeJS.Timeout | undefined;

  constructor(private readonly deps: RelayDependencies) {
    this.#path = join(deps.home, "relay.json");
    this.#config = readJson(this.#path, RelayConfig);
  }

  get warning(): string | undefined {
    return this.#problem && `This machine's relay is not running. ${this.#problem}`;
  }

  /** A relay that cannot start must not keep the daemon down: it may be the only way in. */
  async start(): Promise<void> {
    try {
      await this.#serve(this.#config);
    } catch (error) {
      this.#problem = messageOf(error);
      this.#retry = setTimeout(() => void this.start(), TIMEOUTS.relayRestart);
    }
  }

  stop(): void {
    clearTimeout(this.#retry);
    this.#server?.close();
    this.#server = undefined;
    this.#problem = undefined;
  }

  async enable(request: Parsed<typeof api.enable>): Promise<RelayStatus> {
    const { trust } = this.deps;
    const config = { ...planRelay(request), guestRate: request.guestRate ?? this.#config?.guestRate };
    try {
      await this.#serve(config);
      replaceJson(this.#path, config);
    } catch (error) {
      await this.start();
      throw error;
    }
    this.#config = config;
    await within(1000, this.deps.peers.announce());
    if (trust.maySign) await this.#record(trust.id, config.url);
    return this.status();
  }

  async disable(machine: Named): Promise<RelayStatus> {
    const { trust } = this.deps;
    // The others hear first, since this relay may be how they hear.
    if (machine.id !== trust.id || trust.maySign) await this.#record(machine.id, null);
    if (machine.id === trust.id) {
      rmSync(this.#path, { force: true });
      this.#config = undefined;
      await this.#serve(undefined);
      void this.deps.peers.announce();
    }
    return this.status();
  }

  async use({ id, name }: Named): Promise<RelayStatus> {
    const { trust, book } = this.deps;
    trust.requireMember("choose the fleet's relays");
    const url = id === trust.id ? this.#config?.url : trust.fleetPeer(id) && book.get(id).profile?.relayOffer;
    if (!url) {
      throw new MeshError("invalid_argument", `${name} does not offer this fleet a relay, as far as is known here.`, {
        suggestion: `On ${name}, run: mesh relay enable --url http://HOST:${USUAL_PORT}`,
      });
    }
    await this.#record(id, url);
    return this.status();
  }

  status(): RelayStatus {
    const { trust, settings, network } = this.deps;
    const config = this.#config;
    const relays = [...trust.roster.machines.values()].flatMap(({ name, relayUrl }) =>
      relayUrl ? { machine: name, url: relayUrl } : [],
    );
    const warnings: string[] = [];
    if (config && trust.self?.relayUrl !== config.url) {
      warnings.push(`The fleet will use this relay once a member runs: mesh relay use ${trust.name}`);
    } else if (!config && trust.self?.relayUrl) {
      warnings.push(`The fleet still looks for a relay here, until a member runs: mesh relay disable ${trust.name}`);
    }
    if (relays.length > 0 && relays.every(({ url }) => !network.relays.urls.includes(url))) {
      warnings.push(`This machine does not use the fleet's relays, because MESH_RELAY is ${settings.relay}.`);
    }
    if (network.isFallingBack)
      warnings.push("None of the fleet's relays works from here, so this machine uses the public ones until one does.");
    const serving = config && {
      url: config.url,
      listen: `${config.host ?? "*"}:${config.port}`,
      tls: config.tls !== undefined,
      clients: this.#server?.packetRouter.clientCount ?? 0,
      guestRate: config.guestRate ?? RELAY_GUEST_MB_PER_SEC,
      problem: this.#problem ?? null,
    };
    return {
      setting: settings.relay,
      usesPublicRelays: network.relays.usePublic || network.isFallingBack,
      serving: serving ?? null,
      relays,
      warnings,
    };
  }

  async #serve(config: RelayConfig | undefined): Promise<void> {
    const { trust, handshake, network, publicAddress } = this.deps;
    this.stop();
    if (config) {
      const { RelayServer } = await import("../../../net/relay/server.js");
      const isMember = (key: MachineId): boolean => key === trust.id || trust.fleetPeer(key) !== undefined;
      const isRemoved = (key: MachineId): boolean => !isMember(key) && trust.roster.formerName(key) !== undefined;
      const guestBytesPerSec = 1e6 * (config.guestRate ?? RELAY_GUEST_MB_PER_SEC);
      this.#server = await RelayServer.start({ ...config, guestBytesPerSec }, { isMember, isRemoved });
    }
    handshake.relayOffer = config?.url;
    if (network.port) void publicAddress.declare(config?.url);
  }

  async #record(id: MachineId, url: string | null): Promise<void> {
    const { trust, sync } = this.deps;
    trust.requireMember("choose the fleet's relays");
    if ((trust.roster.machines.get(id)?.relayUrl ?? null) !== url)
      await sync.publish([trust.sign(id, { kind: "relay", url })]);
    await this.deps.reachability.settled();
  }
}

export function planRelay({ url: typed, listen, certFile, keyFile }: Parsed<typeof api.enable>): RelayConfig {
  const refuse = (message: string): never => {
    throw new MeshError("invalid_argument", message, {
      suggestion: `For example: mesh relay enable --url http://HOST:${USUAL_PORT}`,
    });
  };
  const url =
    /^\s*https?:\/\//i.test(typed) && URL.canParse(typed)
      ? new URL(typed)
      : refuse(`${typed} is not an http(s):// URL.`);
  if (url.href !== `${url.origin}/`)
    refuse("A relay's URL is only a scheme, a host and a port: the engine asks for /relay there.");
  if (["0.0.0.0", "[::]"].includes(url.hostname) || url.port === "0")
    refuse("The URL must be the address at which other machines reach this one.");
  const isHttps = url.protocol === "https:";
  const tls = certFile !== undefined && keyFile !== undefined ? { certFile, keyFile } : undefined;
  if (!tls && (certFile ?? keyFile) !== undefined) refuse("A certificate and its key must be given together.");
  if (tls && !isHttps) refuse("A certificate needs an https:// URL.");
  if (tls && !(isAbsolute(tls.certFile) && isAbsolute(tls.keyFile)))
    refuse("The certificate and key must be given as absolute paths.");

  if (listen === undefined) {
    // https with no certificate means that a reverse proxy on this machine holds it.
    if (isHttps && !tls) return { url: url.href, host: "127.0.0.1", port: USUAL_PORT };
    return { url: url.href, port: Number(url.port || (isHttps ? 443 : 80)), tls };
  }
  const [, host, port = "0"] = /^(?:\[?([^[\]]*)\]?:)?(\d{1,5})$/.exec(listen.trim()) ?? [];
  if (Number(port) < 1 || Number(port) > 65535) refuse(`${listen} is not HOST:PORT.`);
  return { url: url.href, host: host || undefined, port: Number(port), tls };
}
