/** The hello that turns a link into a session: what each side tells the other, and whether it is let in. */
import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import type { MachineId } from "../../../certs/identity.js";
import { MeshError, tryParseJson } from "../../base/errors.js";
import type { Gpu } from "../../base/schemas.js";
import { TIMEOUTS } from "../../base/timeouts.js";
import { VERSION } from "../../base/version.js";
import type { Link, Network } from "../../net/link.js";
import { callOn } from "../../rpc/call.js";
import type { Output } from "../../rpc/operation.js";
import type { Profile } from "../../state/peer-facts.js";
import { unknownKey } from "../membership/access.js";
import type { Trust } from "../membership/trust.js";
import * as api from "./api.js";
import { checkProtocol, PROTOCOL, type Hello } from "./api.js";

export class Handshake {
  gpus: Gpu[] = [];
  relayOffer: string | undefined;
  readonly #instance = randomUUID();

  constructor(
    private readonly trust: Trust,
    private readonly network: Network,
    private readonly features: string[],
  ) {}

  profile(): Profile {
    const { platform, arch } = process;
    return { hostname: hostname(), platform, arch, version: VERSION, gpus: this.gpus, features: this.features };
  }

  /** Sends a hello, and returns the peer's. Throws if the peer refuses. */
  async sendHello(link: Link, isConnected: boolean): Promise<Hello> {
    const admission = this.trust.fleetPeer(link.peer) && this.trust.roster.admissionOf(this.trust.id);
    // A truncated chain does no harm: the peer can learn of this machine from any other member.
    const body = { ...this.#helloFor(link.peer), isConnected, admission: admission?.slice(0, 100) };
    const reply = await callOn(await link.open(), api.hello, body, TIMEOUTS.helloReply);
    if ("hello" in reply) {
      checkProtocol(reply.hello.protocol, this.trust.nameOf(link.peer), this.trust.name);
      return reply.hello;
    }
    if (this.trust.fleetPeer(link.peer)) this.trust.accept(link.peer, reply.records);
    throw MeshError.fromDetail(reply.refusal);
  }

  answer(peer: MachineId, hello: Hello): Output<typeof api.hello> {
    const { trust } = this;
    if (trust.fleetPeer(peer)) checkProtocol(hello.protocol, trust.nameOf(peer), trust.name);
    else checkProtocol(hello.protocol, "the calling machine", "the called machine");
    // A key that is not in the roster may show its own admission, and nothing else: certainly no removal.
    const claimed = trust.fleetPeer(peer) ? trust.roster : trust.roster.merge(onlyAdmissions(hello.admission));
    if (trust.self && claimed.machines.has(peer)) trust.accept(peer, claimed.admissionOf(peer));
    if (trust.isKnown(peer)) return { hello: this.#helloFor(peer) };

    if (!claimed.formerName(peer)) return { refusal: unknownKey(trust, peer).toJSON(), records: [] };
    const isPeerRemoved = !claimed.machines.has(peer);
    const refusal = isPeerRemoved
      ? new MeshError("removed", "This machine was removed from the fleet.")
      : new MeshError("not_trusted", "The other machine was removed from the fleet.");
    return { refusal: refusal.toJSON(), records: claimed.removalProofOf(isPeerRemoved ? peer : trust.id) };
  }

  #helloFor(peer: MachineId): Hello {
    const hello = { protocol: PROTOCOL, instance: this.#instance };
    // A machine whose code was redeemed here learns nothing of this one: even its relay would identify the fleet.
    if (!this.trust.fleetPeer(peer) && !this.trust.guest(peer)) return hello;
    const relayOffer = this.trust.fleetPeer(peer) && this.relayOffer;
    return { ...hello, profile: { ...this.profile(), relayOffer }, whereabouts: this.network.ownAddresses() };
  }
}

function onlyAdmissions(records: Hello["admission"] = []): NonNullable<Hello["admission"]> {
  return records.filter(({ body }) => (tryParseJson(body) as { kind?: unknown } | null)?.kind === "admit");
}
