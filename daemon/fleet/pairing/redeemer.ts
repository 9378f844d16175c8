import { setTimeout as sleep } from "node:timers/promises";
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
/** The issuer honours the winner's retry, so a lost reply is simply asked for again. */
const ATTEMPTS = 2;
/** How long `join` waits to meet the rest of the fleet, so that `mesh ls` straight after it tells the truth. */
const MEETING_MS = 1000;

export interface RedeemerDependencies {
  trust: Trust;
  audit: Pick<Audit, "record">;
  settings: Pick<Settings, "relay">;
  book: Pick<AddressBook, "update" | "save">;
  network: Pick<Network, "dial" | "publicRelays">;
  reachability: Pick<Reachability, "settled">;
  peers: Pick<Peers, "all" | "get" | "open">;
  locator: Pick<Locator, "learn">;
  naming: Pick<Naming, "forTemporary">;
  directory: Pick<Directory, "guests" | "resolve">;
}

/** Spends other machines' codes. */
export class Redeemer {
  constructor(private readonly deps: RedeemerDependencies) {}

  async join(pasted: string): Promise<Output<typeof api.join>> {
    const { trust, peers, audit } = this.deps;
    const code = this.#read(pasted, "invite");
    const requireAlone = (): void => {
      const others = trust.fleetPeers().map(({ name }) => name);
      if (others.length === 0) return;
      throw new MeshError("already_in_fleet", `${trust.name} already belongs to a fleet, with ${others.join(", ")}.`);
    };
    requireAlone();
    if (!trust.self) trust.renew();
    const wantedName = trust.name;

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
    await Promise.all(peers.all().map((peer) => peer.reach(MEETING_MS)));

    const { name, role = "member" } = { ...trust.self, name: trust.name };
    const invitedBy = trust.nameOf(code.issuer);
    const controlledBy = trust.fleetPeers().flatMap((machine) => (machine.role === "member" ? machine.name : []));
    audit.record(trust, "join", "ok", { invitedBy, role, controlledBy });
    const guests = this.deps.directory.guests().map((guest) => guest.name);
    const renamed = name === wantedName ? null : wantedName;
    return {
      ok: true,
      machineId: trust.id,
      name,
      wantedName: renamed,
      role,
      invitedBy,
      controlledBy,
      guests,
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
    await this.deps.peers.get(id)?.reach(MEETING_MS);
    const { name } = directory.resolve(id);
    audit.record(trust, "trust", "ok", { host: name, hostId: id });
    const capabilities = CAPABILITIES.filter((known) => reply.capabilities.includes(known));
    return { ok: true, machineId: id, name, capabilities, warnings: this.#relayRefusal(code) };
  }

  #read(pasted: string, kind: CodeKind): Code {
    let code: Code;
    try {
      code = decodeCode(pasted);
    } catch (error) {
      throw error instanceof CodeError
        ? new MeshError("code_invalid", `That is not a valid code: ${error.message}.`)
        : error;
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
        const reply = await callOn(await link.open(), operation, body as Input<Op>);
        // The address first: after a crash between the two, a pair that had only the trust could never meet.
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
    const relays = relaysToTry({
      setting: settings.relay,
      theirs: code.relayUrl,
      shared: [],
      publicRelays: network.publicRelays,
    });
    const [refusal] = this.#relayRefusal(code);
    let winner: Link | undefined;
    let isOver = false;
    const found = new Promise<void>((resolve) => {
      const keepDialling = async (): Promise<void> => {
        for (let attempt = 0; !isOver; attempt++, await sleep(REDIAL_MS)) {
          const relayUrl = relays[attempt % relays.length] ?? null;
          network.dial(code.issuer, { addresses: code.addresses, relayUrl }).then((link) => {
            if (isOver || winner) return link.close(new MeshError("link_lost", "Another link came first."));
            winner = link;
            resolve();
          }, ignore);
        }
      };
      void keepDialling();
    });
    await within(refusal ? TIMEOUTS.redeemDial / 4 : TIMEOUTS.redeemDial, found);
    isOver = true;
    if (winner) return winner;
    if (isRetry) throw replyLost();
    const places = [...code.addresses, ...relays.slice(0, 1)].join(", ") || "no known address";
    const failure = `Could not reach the machine that issued the code, at ${places}.`;
    if (refusal) throw new MeshError("relay_refused", `${failure} ${refusal}`);
    throw new MeshError("machine_offline", `${failure} The code was not spent.`, {
      suggestion: "Check that mesh is up there. Machines on different networks need a relay: see mesh doctor on both.",
    });
  }

  #relayRefusal({ relayUrl }: Code): string[] {
    const isRefused = relayUrl !== null && this.deps.settings.relay === "fleet" && isPublicRelay(relayUrl);
    return isRefused
      ? [`The code's relay, ${relayUrl}, is not used: it is a public one, which MESH_RELAY=fleet forbids.`]
      : [];
  }
}

function replyLost(): MeshError {
  return new MeshError("link_lost", "The link was lost before the issuing machine answered.", {
    suggestion: "Run the same command again: a code can always be retried from the machine that first used it.",
  });
}
