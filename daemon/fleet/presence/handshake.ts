/** The hello that turns a link into a session: what each side tells the other, and whether it is let in. */
import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import type { MachineId } from "../../../certs/identity.js";
import { MeshError } from "../../base/errors.js";
import { VERSION } from "../../base/version.js";
import type { Gpu } from "../../features/machines/api.js";
import type { Link } from "../../net/quic/link.js";
import type { Network } from "../../net/quic/network.js";
import type { Reply } from "../../operations.js";
import { callOn } from "../../rpc/call.js";
import { checkProtocol } from "../../rpc/compatibility.js";
import { unknownKey } from "../membership/access.js";
import type { Trust } from "../membership/trust.js";
import { PROTOCOL, type Hello, type Profile } from "./api.js";

/** Other links to the peer are turned away meanwhile, so a hello that has stalled must not last. */
const HELLO_MS = 4000;

export class Greeter {
  gpus: Gpu[] = [];
  relayOffer: string | undefined;
  readonly #instance = randomUUID();

  constructor(
    private readonly trust: Trust,
    private readonly network: Network,
  ) {}

  profile(): Profile {
    return { hostname: hostname(), platform: process.platform, arch: process.arch, version: VERSION, gpus: this.gpus };
  }

  /** Says hello on a link, and returns the peer's. Throws its refusal. */
  async greet(link: Link, isConnected: boolean): Promise<Hello> {
    const admission = this.trust.fellow(link.peer) && this.trust.roster.admissionOf(this.trust.id);
    // A chain too long to send is only a loss of convenience: any other member can vouch for us.
    const body = { ...this.#helloFor(link.peer), isConnected, admission: admission?.slice(0, 100) };
    const reply = await callOn(await link.open(), "POST /peer/hello", { body }, HELLO_MS);
    if ("hello" in reply) {
      checkProtocol(reply.hello.protocol, this.trust.nameOf(link.peer), this.trust.name);
      return reply.hello;
    }
    if (this.trust.fellow(link.peer)) this.trust.accept(link.peer, reply.records);
    throw MeshError.fromDetail(reply.refusal);
  }

  answer(peer: MachineId, hello: Hello): Reply<"POST /peer/hello"> {
    const { trust } = this;
    if (trust.fellow(peer)) checkProtocol(hello.protocol, trust.nameOf(peer), trust.name);
    else checkProtocol(hello.protocol, "the calling machine", "the called machine");
    // A key that is not in the roster may show its own admission, and nothing else: certainly no removal.
    const claimed = trust.fellow(peer) ? trust.roster : trust.roster.merge(onlyAdmissions(hello.admission));
    if (trust.self && claimed.machines.has(peer)) trust.accept(peer, claimed.admissionOf(peer));
    if (trust.isKnown(peer)) return { hello: this.#helloFor(peer) };

    if (!claimed.formerName(peer)) return { refusal: unknownKey(trust, peer).toJSON(), records: [] };
    const isPeerOut = !claimed.machines.has(peer);
    const refusal = isPeerOut
      ? new MeshError("removed", "This machine was removed from the fleet.")
      : new MeshError("not_trusted", "The other machine was removed from the fleet.");
    return { refusal: refusal.toJSON(), records: claimed.expulsionOf(isPeerOut ? peer : trust.id) };
  }

  #helloFor(peer: MachineId): Hello {
    const hello = { protocol: PROTOCOL, instance: this.#instance };
    // A machine that we drive by its code learns nothing of us: even our relay would point at the fleet.
    if (!this.trust.fellow(peer) && !this.trust.guest(peer)) return hello;
    const relayOffer = this.trust.fellow(peer) && this.relayOffer;
    return { ...hello, profile: { ...this.profile(), relayOffer }, whereabouts: this.network.whereabouts() };
  }
}

function onlyAdmissions(records: Hello["admission"] = []): NonNullable<Hello["admission"]> {
  return records.filter(({ body }) => {
    try {
      return (JSON.parse(body) as { kind?: unknown }).kind === "admit";
    } catch {
      return false;
    }
  });
}
