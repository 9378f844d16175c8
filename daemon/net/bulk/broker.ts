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
import type { LaneBroker } from "./seeker.js";

const PATH_CHECK_MS = 1000;

const Port = z.int().min(1).max(65535);
/** An answer names the offer's relay again, which tells it from that of a release with no lanes through relays. */
const Terms = z.object({
  token: z.string().regex(/^[0-9a-f]{32}$/),
  port: Port.optional(),
  punchPort: Port,
  relay: z.string().max(512).optional(),
});
type Terms = z.infer<typeof Terms>;

/** Where a lane to the peer could go now. */
export interface Ways {
  /** The peer's IP, while the path to it is direct. */
  host: string | undefined;
  /** This machine's own relays, best first. One that only the peer names is never dialled. */
  relays: string[];
}

export class PeerBroker implements LaneBroker {
  readonly #failedAt = new Map<string, number>();

  constructor(
    private readonly lanes: Lanes,
    private readonly peer: MachineId,
    private readonly ways: () => Ways,
  ) {}

  async offer(ask: (offer: unknown) => Promise<unknown>): Promise<Socket | undefined> {
    const { host, relays } = this.ways();
    const way = [...(host ? [host] : []), ...relays].find((candidate) => !this.#hasJustFailed(candidate));
    if (!way) return undefined;
    const token = randomBytes(TOKEN_BYTES).toString("hex");
    const lane = await this.lanes.make("client", this.peer, token, async (meeting) => {
      const ours = await this.#terms(token, way === host ? undefined : way);
      const theirs = Terms.safeParse(await within(SETUP_MS, ask(ours))).data;
      return theirs && theirs.relay === ours.relay ? this.#meet(meeting, way, ours, theirs) : undefined;
    });
    if (lane && way !== host) this.#leaveForDirect(lane, host);
    return lane;
  }

  async answer(offer: unknown, reply: (answer: unknown) => void): Promise<Socket | undefined> {
    const theirs = Terms.safeParse(offer).data;
    const { host, relays } = this.ways();
    const way = theirs?.relay === undefined ? host : relays.find((url) => url === theirs.relay);
    if (!theirs || !way || this.#hasJustFailed(way)) return void reply(null);
    let hasReplied = false;
    const lane = await this.lanes.make("server", this.peer, theirs.token, async (meeting) => {
      const ours = await this.#terms(theirs.token, theirs.relay);
      hasReplied = true;
      reply(ours);
      return this.#meet(meeting, way, ours, theirs);
    });
    if (!hasReplied) reply(null);
    return lane;
  }

  async #meet(meeting: LaneHandshake, way: string, ours: Terms, theirs: Terms): Promise<Socket | undefined> {
    if (ours.relay) {
      meeting.dialRelay(way).catch(ignore);
    } else {
      if (theirs.port) meeting.dial(way, theirs.port);
      meeting.dial(way, theirs.punchPort, ours.punchPort);
    }
    const lane = await meeting.lane();
    if (!lane) this.#noteFailure(way);
    return lane;
  }

  async #terms(token: string, relay: string | undefined): Promise<Terms> {
    const probe = createServer().listen(0, "127.0.0.1");
    await once(probe, "listening");
    const punchPort = (probe.address() as AddressInfo).port;
    probe.close();
    return { token, port: this.lanes.port, punchPort, relay };
  }

  /** Ends a relayed lane when a direct path turns up, other than one that had failed. The stream then asks anew. */
  #leaveForDirect(lane: Socket, failedHost: string | undefined): void {
    const check = setInterval(() => (this.ways().host ?? failedHost) === failedHost || lane.destroy(), PATH_CHECK_MS);
    lane.once("close", () => clearInterval(check));
  }

  #noteFailure(way: string): void {
    for (const old of this.#failedAt.keys()) if (!this.#hasJustFailed(old)) this.#failedAt.delete(old);
    this.#failedAt.set(way, performance.now());
  }

  #hasJustFailed(way: string): boolean {
    return performance.now() - (this.#failedAt.get(way) ?? -Infinity) < TIMEOUTS.laneRetry;
  }
}
