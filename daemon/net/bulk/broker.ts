/** Agrees on lanes with one peer, inside each stream that wants one: directly where that works, or else by a relay. */
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, type AddressInfo, type Socket } from "node:net";
import { z } from "zod";
import type { MachineId } from "../../../certs/identity.js";
import { ignore, within } from "../../base/async.js";
import { TIMEOUTS } from "../../base/timeouts.js";
import { SETUP_MS, TOKEN_BYTES, type LaneHandshake } from "./handshake.js";
import type { Lanes } from "./lanes.js";
import type { LaneBroker } from "./negotiator.js";

const PATH_CHECK_MS = 1000;

const Port = z.int().min(1).max(65535);
/** An offer, or its answer. An answer repeats the offer's relay; a release without relayed lanes leaves it out. */
const Offer = z.object({
  token: z.string().regex(/^[0-9a-f]{32}$/),
  port: Port.optional(),
  punchPort: Port,
  relay: z.string().max(512).optional(),
});
type Offer = z.infer<typeof Offer>;

/** Where a lane to the peer could go now. */
export interface LaneRoutes {
  /** The peer's IP, while the path to it is direct. */
  host: string | undefined;
  /** Relays that this machine already uses for the peer, best first. One that only an offer names is never dialled. */
  relays: string[];
}

export class PeerBroker implements LaneBroker {
  readonly #failedAt = new Map<string, number>();

  constructor(
    private readonly lanes: Lanes,
    private readonly peer: MachineId,
    private readonly routes: () => LaneRoutes,
  ) {}

  async offer(ask: (offer: unknown) => Promise<unknown>): Promise<Socket | undefined> {
    const { host, relays } = this.routes();
    const route = [...(host ? [host] : []), ...relays].find((candidate) => !this.#hasJustFailed(candidate));
    if (!route) return undefined;
    const token = randomBytes(TOKEN_BYTES).toString("hex");
    const lane = await this.lanes.make("client", this.peer, token, async (handshake) => {
      const ours = await this.#ownOffer(token, route === host ? undefined : route);
      const theirs = Offer.safeParse(await within(SETUP_MS, ask(ours))).data;
      return theirs && theirs.relay === ours.relay ? this.#connect(handshake, route, ours, theirs) : undefined;
    });
    if (lane && route !== host) this.#closeWhenDirect(lane, host);
    return lane;
  }

  async answer(offer: unknown, reply: (answer: unknown) => void): Promise<Socket | undefined> {
    const theirs = Offer.safeParse(offer).data;
    const { host, relays } = this.routes();
    const route = theirs?.relay === undefined ? host : relays.find((url) => url === theirs.relay);
    if (!theirs || !route || this.#hasJustFailed(route)) {
      reply(null);
      return undefined;
    }
    let hasReplied = false;
    const lane = await this.lanes.make("server", this.peer, theirs.token, async (handshake) => {
      const ours = await this.#ownOffer(theirs.token, theirs.relay);
      hasReplied = true;
      reply(ours);
      return this.#connect(handshake, route, ours, theirs);
    });
    if (!hasReplied) reply(null);
    return lane;
  }

  async #connect(handshake: LaneHandshake, route: string, ours: Offer, theirs: Offer): Promise<Socket | undefined> {
    if (ours.relay) {
      handshake.dialRelay(route).catch(ignore);
    } else {
      if (theirs.port) handshake.dial(route, theirs.port);
      handshake.dial(route, theirs.punchPort, ours.punchPort);
    }
    const lane = await handshake.lane();
    if (!lane) this.#noteFailure(route);
    return lane;
  }

  async #ownOffer(token: string, relay: string | undefined): Promise<Offer> {
    const probe = createServer().listen(0, "127.0.0.1");
    await once(probe, "listening");
    const punchPort = (probe.address() as AddressInfo).port;
    probe.close();
    return { token, port: this.lanes.port, punchPort, relay };
  }

  /** Ends a relayed lane when a direct path turns up, other than one that had failed. The stream then asks anew. */
  #closeWhenDirect(lane: Socket, failedHost: string | undefined): void {
    const check = setInterval(() => {
      if ((this.routes().host ?? failedHost) !== failedHost) lane.destroy();
    }, PATH_CHECK_MS);
    lane.once("close", () => clearInterval(check));
  }

  #noteFailure(route: string): void {
    for (const old of this.#failedAt.keys()) if (!this.#hasJustFailed(old)) this.#failedAt.delete(old);
    this.#failedAt.set(route, performance.now());
  }

  #hasJustFailed(route: string): boolean {
    return performance.now() - (this.#failedAt.get(route) ?? -Infinity) < TIMEOUTS.laneRetry;
  }
}
