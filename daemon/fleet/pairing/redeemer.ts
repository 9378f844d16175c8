import { setTimeout as sleep } from "node:timers/promises";
import { CodeError, decodeCode, type Code, type CodeKind } from "../../../certs/codes.js";
import { Roster } from "../../../certs/roster.js";
import { ignore, within } from "../../base/async.js";
import { CAPABILITIES } from "../../base/capabilities.js";
import { MeshError } from "../../base/errors.js";
import type { Link } from "../../net/quic/link.js";
import { PUBLIC_RELAYS } from "../../net/quic/network.js";
import { isPublicRelay, relaysToTry } from "../../net/relay/choice.js";
import type { Reply } from "../../operations.js";
import { callOn } from "../../rpc/call.js";
import type { Fleet } from "../fleet.js";
import { PROTOCOL } from "../presence/api.js";
import { wrongKind } from "./issuer.js";

const DIAL_DEADLINE_MS = 12_000;
const REDIAL_MS = 1000;
/** The issuer honours the winner's retry, so a lost reply is simply asked for again. */
const ATTEMPTS = 2;
/** How long `join` waits to meet the rest of the fleet, so that `mesh ls` straight after it tells the truth. */
const MEETING_MS = 1000;

/** Spends other machines' codes. */
export class Redeemer {
  constructor(private readonly fleet: Fleet) {}

  async join(pasted: string): Promise<Reply<"POST /v1/join">> {
    const { trust, peers, audit } = this.fleet;
    const code = this.#read(pasted, "invite");
    const requireAlone = (): void => {
      const others = trust.fellows().map(({ name }) => name);
      if (others.length === 0) return;
      throw new MeshError("already_in_fleet", `${trust.name} already belongs to a fleet, with ${others.join(", ")}.`);
    };
    requireAlone();
    if (!trust.self) trust.renew();
    const wantedName = trust.name;

    await this.#redeem(code, "POST /peer/join", (reply) => {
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
      this.fleet.locator.learn(reply.located);
    });
    await this.fleet.settled();
    await Promise.all(peers.all().map((peer) => peer.reach(MEETING_MS)));

    const { name, role = "member" } = { ...trust.self, name: trust.name };
    const invitedBy = trust.nameOf(code.issuer);
    const controlledBy = trust.fellows().flatMap((machine) => (machine.role === "member" ? machine.name : []));
    audit.record(trust, "join", "ok", { invitedBy, role, controlledBy });
    const guests = this.fleet.directory.guests().map((guest) => guest.name);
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

  async trust(pasted: string): Promise<Reply<"POST /v1/trust">> {
    const { trust, directory, naming, audit } = this.fleet;
    const code = this.#read(pasted, "connection");
    const id = code.issuer;
    if (trust.fellow(id) && trust.self?.role === "member") {
      throw new MeshError("already_in_fleet", `That code is from ${trust.nameOf(id)}, which is in this fleet.`, {
        suggestion: "It needs no code; mesh allow, run there, sets what this machine may do. The code was not spent.",
      });
    }
    if (trust.roster.removedBy(id)) {
      throw new MeshError("removed", `That code is from ${trust.nameOf(id)}, whose key was removed from this fleet.`, {
        suggestion: "Have it run mesh leave for a new key, and then mesh code again.",
      });
    }
    const reply = await this.#redeem(code, "POST /peer/trust", ({ name: claimed }) => {
      const earlier = trust.state.hosts.find((host) => host.id === id);
      const host = { id, name: earlier?.name ?? naming.forTemporary(id, claimed), since: Date.now() };
      trust.commit({ hosts: [...trust.state.hosts.filter((other) => other !== earlier), host] });
    });
    await this.fleet.peers.get(id)?.reach(MEETING_MS);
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
    if (code.issuer === this.fleet.trust.id) {
      throw new MeshError("code_invalid", "That code was issued by this very machine.", {
        suggestion: "Use it on the other machine. It was not spent.",
      });
    }
    return code;
  }

  async #redeem<K extends "POST /peer/join" | "POST /peer/trust">(
    code: Code,
    key: K,
    store: (reply: Reply<K>) => void,
  ): Promise<Reply<K>> {
    const { trust, peers, book } = this.fleet;
    await this.fleet.settled();
    const formerKey = code.kind === "invite" ? trust.state.formerKey : undefined;
    const body = { protocol: PROTOCOL, secret: code.secret.toString("hex"), name: trust.name, formerKey };
    for (let attempt = 1; ; attempt++) {
      const link = await this.#dial(code, attempt > 1);
      try {
        const reply = (await callOn(await link.open(), key as "POST /peer/join", { body })) as Reply<K>;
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
    const { network, settings } = this.fleet;
    const relays = relaysToTry({
      setting: settings.relay,
      theirs: code.relayUrl,
      shared: [],
      publicRelays: PUBLIC_RELAYS,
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
    await within(refusal ? DIAL_DEADLINE_MS / 4 : DIAL_DEADLINE_MS, found);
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
    const isRefused = relayUrl !== null && this.fleet.settings.relay === "fleet" && isPublicRelay(relayUrl);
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
