import { CodeError, decodeCode, type Code, type CodeKind } from "../../../certs/codes.js";
import { Roster } from "../../../certs/roster.js";
import { ignore, within } from "../../base/async.js";
import { CAPABILITIES } from "../../base/capabilities.js";
import { MeshError } from "../../base/errors.js";
import { TIMEOUTS } from "../../base/timeouts.js";
import type { Link, Network } from "../../net/link.js";
import { isPublicRelay, relaysToTry } from "../../net/relay/choice.js";
import { callOn } from "../../rpc/call.js";
import type { Input, Output } from "../../rpc/operation.js";
import type { AddressBook } from "../../state/address-book.js";
import type { Audit } from "../../state/audit.js";
import type { Settings } from "../../state/settings.js";
import type { Directory } from "../directory/directory.js";
import type { Naming } from "../directory/naming.js";
import type { Trust } from "../membership/trust.js";
import { PROTOCOL } from "../presence/api.js";
import type { Locator } from "../presence/locator.js";
import type { Peers } from "../presence/peers.js";
import type { Reachability } from "../presence/reachability.js";
import * as api from "./api.js";
import { wrongKind } from "./issuer.js";

const REDIAL_MS = 1000;
/** The issuer accepts a retry from the machine that used the code, so a lost reply can be asked for again. */
const ATTEMPTS = 2;
/** How long `join` waits to connect to the fleet, so that a `mesh ls` straight after it shows them online. */
const CONNECT_WAIT_MS = 1000;

export interface RedeemerDependencies {
  trust: Trust;
  audit: Pick<Audit, "record" | "client">;
  settings: Pick<Settings, "relay">;
  book: Pick<AddressBook, "update" | "save">;
  network: Pick<Network, "dial" | "publicRelays">;
  reachability: Pick<Reachability, "settled">;
  peers: Pick<Peers, "all" | "get" | "open">;
  locator: Pick<Locator, "learn">;
  naming: Pick<Naming, "forTemporary">;
  directory: Pick<Directory, "guests" | "resolve">;
}

/** Redeems other machines' codes. */
export class Redeemer {
  constructor(private readonly deps: RedeemerDependencies) {}

  async join(pasted: string): Promise<Output<typeof api.join>> {
    const { trust, peers, audit } = this.deps;
    const code = this.#read(pasted, "invite");
    // The issuer may have removed this machine while it was off, and says so at their hello.
    if (trust.fleetPeer(code.issuer)) await peers.get(code.issuer)?.reach(CONNECT_WAIT_MS);
    if (trust.fleetPeer(code.issuer)) return { ...this.#describeJoin(code), alreadyJoined: true };
    const requireAlone = (): void => {
      const others = trust.fleetPeers().map(({ name }) => name);
      if (others.length === 0) return;
      throw new MeshError("already_in_fleet", `${trust.name} already belongs to a fleet, with ${others.join(", ")}.`);
    };
    requireAlone();
    if (!trust.self) trust.renew();
    const requestedName = trust.name;

    await this.#redeem(code, api.redeemInvite, (reply) => {
      const roster = Roster.of(reply.fleet, reply.records);
      if (!roster.machines.has(trust.id) || !roster.machines.has(code.issuer)) {
        throw new MeshError("bad_reply", "The inviting machine sent a roster that does not admit this one.");
      }
      // Someone may have used an invite of ours while we waited.
      requireAlone();
      // Our own invites were for the fleet that we are leaving behind.
      const codes = trust.state.codes.filter((issued) => issued.grants.kind !== "invite");
      const own = trust.state.access[trust.id];
      trust.commit({ codes, access: own ? { [trust.id]: own } : {} }, roster);
      this.deps.locator.learn(reply.located);
    });
    await this.deps.reachability.settled();
    await Promise.all(peers.all().flatMap((peer) => (peer.isNeeded ? peer.reach(CONNECT_WAIT_MS) : [])));

    const joined = this.#describeJoin(code);
    const { name, invitedBy, role, controlledBy } = joined;
    audit.record(trust, "join", "ok", { invitedBy, role, controlledBy });
    return { ...joined, wantedName: name === requestedName ? null : requestedName };
  }

  #describeJoin(code: Code): Output<typeof api.join> {
    const { trust, directory } = this.deps;
    return {
      ok: true,
      machineId: trust.id,
      name: trust.name,
      wantedName: null,
      role: trust.self?.role ?? "member",
      ephemeral: trust.self?.ephemeral !== undefined,
      alreadyJoined: false,
      invitedBy: trust.nameOf(code.issuer),
      controlledBy: trust.fleetPeers().flatMap((machine) => (machine.role === "member" ? machine.name : [])),
      guests: directory.guests().map((guest) => guest.name),
      warnings: this.#relayRefusal(code),
    };
  }

  async trust(pasted: string): Promise<Output<typeof api.trust>> {
    const { trust, directory, naming, audit } = this.deps;
    const code = this.#read(pasted, "connection");
    const id = code.issuer;
    if (trust.fleetPeer(id) && trust.self?.role === "member") {
      throw new MeshError("already_in_fleet", `That code is from ${trust.nameOf(id)}, which is in this fleet.`, {
        suggestion: "It needs no code; mesh allow, run there, sets what this machine may do. The code was not spent.",
      });
    }
    if (trust.roster.removedBy(id)) {
      throw new MeshError("removed", `That code is from ${trust.nameOf(id)}, whose key was removed from this fleet.`, {
        suggestion: "Have it run mesh leave for a new key, and then mesh code again.",
      });
    }
    const reply = await this.#redeem(code, api.redeemCode, ({ name: claimed }) => {
      const earlier = trust.state.hosts.find((host) => host.id === id);
      const host = { id, name: earlier?.name ?? naming.forTemporary(id, claimed), since: Date.now() };
      trust.commit({ hosts: [...trust.state.hosts.filter((other) => other !== earlier), host] });
    });
    await this.deps.peers.get(id)?.reach(CONNECT_WAIT_MS);
    const { name } = directory.resolve(id);
    audit.record(trust, "trust", "ok", { host: name, hostId: id });
    const capabilities = CAPABILITIES.filter((known) => reply.capabilities.includes(known));
    const { folder, readOnly, port } = reply;
    return { ok: true, machineId: id, name, capabilities, folder, readOnly, port, warnings: this.#relayRefusal(code) };
  }

  #read(pasted: string, kind: CodeKind): Code {
    let code: Code;
    try {
      code = decodeCode(pasted);
    } catch (error) {
      if (!(error instanceof CodeError)) throw error;
      throw new MeshError("code_invalid", `That is not a valid code: ${error.message}.`);
    }
    if (code.kind !== kind) throw wrongKind(code.kind);
    if (code.issuer === this.deps.trust.id) {
      throw new MeshError("code_invalid", "That code was issued by this very machine.", {
        suggestion: "Use it on the other machine. It was not spent.",
      });
    }
    return code;
  }

  async #redeem<Op extends typeof api.redeemInvite | typeof api.redeemCode>(
    code: Code,
    operation: Op,
    store: (reply: Output<Op>) => void,
  ): Promise<Output<Op>> {
    const { trust, peers, book } = this.deps;
    await this.deps.reachability.settled();
    const formerKey = code.kind === "invite" ? trust.state.formerKey : undefined;
    const body = { protocol: PROTOCOL, secret: code.secret.toString("hex"), name: trust.name, formerKey };
    for (let attempt = 1; ; attempt++) {
      const link = await this.#dial(code, attempt > 1);
      try {
        const reply = await callOn(await link.open(), operation, body as Input<Op>, undefined, this.deps.audit.client);
        // The address is saved first: after a crash, trust without an address would leave the two unable to connect.
        book.update(code.issuer, { addresses: code.addresses, relayUrl: code.relayUrl });
        book.save();
        store(reply);
        await peers.open(link).catch(ignore);
        return reply;
      } catch (error) {
        link.close(new MeshError("link_lost", "The code was not accepted."));
        if (!MeshError.from(error).is("link_lost", "machine_offline")) throw error;
        if (attempt === ATTEMPTS) throw replyLost();
      }
    }
  }

  async #dial(code: Code, isRetry: boolean): Promise<Link> {
    const { network, settings } = this.deps;
    const { publicRelays } = network;
    const relays = relaysToTry({ setting: settings.relay, theirs: code.relayUrl, publicRelays });
    const [refusal] = this.#relayRefusal(code);
    const link = await dialRepeatedly(refusal ? TIMEOUTS.redeemDial / 4 : TIMEOUTS.redeemDial, (attempt) =>
      network.dial(code.issuer, { addresses: code.addresses, relayUrl: relays[attempt % relays.length] ?? null }),
    );
    if (link) return link;
    if (isRetry) throw replyLost();
    const places = [...code.addresses, ...relays.slice(0, 1)].join(", ") || "no known address";
    const failure = `Could not reach the machine that issued the code, at ${places}.`;
    if (refusal) throw new MeshError("relay_refused", `${failure} ${refusal}`);
    throw new MeshError("machine_offline", `${failure} The code was not spent.`, {
      suggestion: "Check that mesh is up there. Machines on different networks need a relay: see mesh doctor on both.",
    });
  }

  #relayRefusal({ relayUrl }: Code): string[] {
    if (relayUrl === null || this.deps.settings.relay !== "fleet" || !isPublicRelay(relayUrl)) return [];
    return [`The code's relay, ${relayUrl}, is not used: it is a public one, which MESH_RELAY=fleet forbids.`];
  }
}

/** The first link to open within `ms`. A dial cannot be cancelled, so any later link is closed. */
async function dialRepeatedly(ms: number, dial: (attempt: number) => Promise<Link>): Promise<Link | undefined> {
  let redial: NodeJS.Timeout | undefined;
  const attempts: Promise<Link>[] = [];
  const first = new Promise<Link>((resolve) => {
    const start = (): void => {
      const attempt = dial(attempts.length);
      attempts.push(attempt);
      attempt.then(resolve, ignore);
    };
    redial = setInterval(start, REDIAL_MS);
    start();
  });
  const winner = await within(ms, first);
  clearInterval(redial);
  const closeIfLate = (link: Link): void => {
    if (link !== winner) link.close(new MeshError("link_lost", "Another link came first."));
  };
  for (const attempt of attempts) attempt.then(closeIfLate, ignore);
  return winner;
}

function replyLost(): MeshError {
  return new MeshError("link_lost", "The link was lost before the issuing machine answered.", {
    suggestion: "Run the same command again: a code can always be retried from the machine that first used it.",
  });
}
