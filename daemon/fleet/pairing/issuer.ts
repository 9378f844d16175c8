/**
 * Issues codes and accepts them. Redeeming has no `await` between the check and the write, which is what makes exactly
 * as many redeemers win as the code has uses.
 */
import { randomBytes } from "node:crypto";
import { decodeCode, encodeCode, hashSecret, SECRET_BYTES, type CodeKind } from "../../../certs/codes.js";
import type { MachineId } from "../../../certs/identity.js";
import { isSuccessor } from "../../../certs/succession.js";
import { DEFAULT_CAPABILITIES } from "../../base/capabilities.js";
import { MeshError, orUndefined } from "../../base/errors.js";
import { GRANT_MAX_SEC } from "../../base/limits.js";
import { formatAgo } from "../../base/text.js";
import type { Network } from "../../net/link.js";
import type { Paths } from "../../platform/paths.js";
import type { Named } from "../../rpc/caller.js";
import type { Caller } from "../../rpc/caller.js";
import type { Output, Parsed } from "../../rpc/operation.js";
import type { Audit } from "../../state/audit.js";
import type { Addresses } from "../../state/peer-facts.js";
import type { IssuedCode } from "../../state/trust-file.js";
import type { Directory } from "../directory/directory.js";
import { parseName } from "../directory/names.js";
import type { Naming } from "../directory/naming.js";
import { boundsOf, capabilitiesOf, withCapabilities } from "../membership/confinement.js";
import type { Grants } from "../membership/grants.js";
import { parseTags, signTags } from "../membership/tags.js";
import type { Trust } from "../membership/trust.js";
import { checkProtocol } from "../presence/api.js";
import type { Locator } from "../presence/locator.js";
import type { Peers } from "../presence/peers.js";
import type { Reachability } from "../presence/reachability.js";
import type { RosterSync } from "../presence/roster-sync.js";
import { CODE_TTL_SEC, GRANT_IDLE_SEC, type CodeSummary, type Redemption } from "./api.js";
import type * as api from "./api.js";
import { confinementFor } from "./confined-code.js";
import { afterUse, idOf, statusOf, summarise, wasUsedBy } from "./issued-code.js";

const MAX_UNUSED_CODES = 100;
const MAX_REMEMBERED_CODES = 300;

export interface IssuerDependencies {
  trust: Trust;
  paths: Paths;
  audit: Pick<Audit, "record">;
  network: Pick<Network, "ownAddresses" | "relays" | "publicRelays">;
  reachability: Pick<Reachability, "settled">;
  peers: Pick<Peers, "fleetSessions">;
  sync: Pick<RosterSync, "push">;
  locator: Pick<Locator, "addressesOf">;
  grants: Pick<Grants, "sweep">;
  naming: Pick<Naming, "forNewMachine" | "forTemporary">;
  directory: Pick<Directory, "machines" | "mayDrive">;
}

export class Issuer {
  constructor(private readonly deps: IssuerDependencies) {}

  async invite(request: Parsed<typeof api.invite>): Promise<Output<typeof api.invite>> {
    const { role = "member", ttlSec, uses = 1, ephemeral = false } = request;
    const terms = { role, uses, tags: parseTags(request.tags), ephemeral };
    await this.deps.reachability.settled();
    this.deps.trust.requireMember("invite");
    return { ...this.#issue({ kind: "invite", ...terms }, ttlSec), ...terms };
  }

  async connectionCode(body: Parsed<typeof api.issueCode>): Promise<Output<typeof api.issueCode>> {
    await this.deps.reachability.settled();
    const { ttlSec, idleSec = GRANT_IDLE_SEC, maxSec = GRANT_MAX_SEC } = body;
    const confinement = await confinementFor(body, this.deps.paths);
    const capabilities = confinement?.capabilities ?? [...new Set(body.allow ?? DEFAULT_CAPABILITIES)];
    const terms = withCapabilities(
      { capabilities, confinement, idleMs: idleSec * 1000, maxMs: maxSec * 1000 },
      capabilities,
    );
    const issued = this.#issue({ kind: "connection", ...terms }, ttlSec);
    const { directory } = this.deps;
    const drivable = directory.machines().filter(({ id, isLocal }) => !isLocal && directory.mayDrive(id));
    return { ...issued, capabilities, ...boundsOf(terms), idleSec, maxSec, exposes: drivable.map(({ name }) => name) };
  }

  list(): CodeSummary[] {
    return this.deps.trust.state.codes.map(summarise);
  }

  /** `which` is a code's id or its text; without it, every unused code goes. */
  cancel(which: string | undefined): CodeSummary[] {
    const { trust, audit } = this.deps;
    const chosen = which === undefined ? undefined : this.#find(which);
    if (chosen?.usedBy) {
      throw new MeshError("code_used", `That code was already used by ${chosen.usedBy.name}.`, {
        suggestion: `End its access with: mesh remove ${chosen.usedBy.name}`,
      });
    }
    const targets = chosen ? [chosen] : trust.state.codes.filter((code) => statusOf(code) === "unused");
    const codes = trust.state.codes.map((code) => (targets.includes(code) ? { ...code, cancelled: true } : code));
    trust.restrict({ codes });
    for (const code of targets) audit.record(trust, "code.cancel", "ok", { code: idOf(code) });
    trust.requireStored();
    return targets.map((code) => summarise({ ...code, cancelled: true }));
  }

  admit({ id: caller, client }: Caller, redemption: Redemption): Output<typeof api.redeemInvite> {
    const { trust, audit, sync, locator, naming } = this.deps;
    const code = this.#check(caller, redemption, "invite");
    if (!wasUsedBy(code, caller) && code.grants.kind === "invite") {
      const { role, tags = [], ephemeral } = code.grants;
      if (!trust.maySign) throw new MeshError("code_cancelled", "That invite's issuer is no longer a member.");
      const { formerKey } = redemption;
      const formerId = formerKey && isSuccessor(caller, formerKey) ? formerKey.id : undefined;
      const name = naming.forNewMachine(caller, parseName(redemption.name), role, formerId);
      const terms = ephemeral ? { role: "worker" as const, ephemeral: role } : { role };
      const records = [trust.sign(caller, { kind: "admit", name, ...terms }), ...signTags(trust, caller, tags)];
      const roster = trust.roster.merge(records);
      if (!roster.machines.has(caller)) throw new MeshError("cap_reached", "The fleet's roster is full.");
      const sessions = this.deps.peers.fleetSessions();
      trust.commit({ codes: this.#spend(code, { id: caller, name }) }, roster);
      audit.record({ id: caller, name, client }, "join", "ok", { code: idOf(code), role, ephemeral });
      void sync.push(records, sessions);
    }
    if (!trust.fleetPeer(caller)) throw alreadyUsed();
    const records = trust.roster.records.map((record) => record.signed);
    return { fleet: trust.roster.fleet, records, located: locator.addressesOf([...trust.roster.machines.keys()]) };
  }

  grant({ id: caller, client }: Caller, redemption: Redemption): Output<typeof api.redeemCode> {
    const { trust, audit, naming, grants } = this.deps;
    grants.sweep();
    const code = this.#check(caller, redemption, "connection");
    if (!code.usedBy && code.grants.kind === "connection") {
      const { capabilities, confinement, idleMs, maxMs } = code.grants;
      const earlier = trust.state.guests.find(({ id }) => id === caller);
      const name = trust.fleetPeer(caller)?.name ?? earlier?.name ?? naming.forTemporary(caller, redemption.name);
      const now = Date.now();
      const terms = { capabilities, confinement, idleMs, maxMs };
      const guest = { id: caller, name, ...terms, since: now, lastUsedAt: now, blocked: false };
      const guests = [...trust.state.guests.filter((other) => other !== earlier), guest];
      trust.commit({ codes: this.#spend(code, { id: caller, name }), guests });
      audit.record({ id: caller, name, client }, "trust", "ok", { code: idOf(code), capabilities, ...confinement });
    }
    const guest = trust.guest(caller);
    if (!guest) throw alreadyUsed();
    return { name: trust.name, capabilities: capabilitiesOf(guest), ...boundsOf(guest) };
  }

  /** A guest gives up its access. */
  release(id: MachineId): void {
    const { trust } = this.deps;
    if (!trust.guest(id)) return;
    trust.restrict({
      guests: trust.state.guests.map((guest) => (guest.id === id ? { ...guest, ended: "removed" } : guest)),
    });
  }

  #issue(grants: IssuedCode["grants"], ttlSec = CODE_TTL_SEC): { code: string; id: string; expiresAt: string } {
    const { trust, audit } = this.deps;
    const unused = trust.state.codes.filter((code) => statusOf(code) === "unused");
    if (unused.length >= MAX_UNUSED_CODES) {
      throw new MeshError("cap_reached", `${MAX_UNUSED_CODES} codes are already waiting to be used.`, {
        suggestion: "Cancel them with: mesh code cancel",
      });
    }
    const secret = randomBytes(SECRET_BYTES);
    const createdAt = Date.now();
    const issued = { hash: hashSecret(secret), grants, createdAt, expiresAt: createdAt + Math.ceil(ttlSec * 1000) };
    const { codes } = trust.state;
    const kept = codes.filter((code, index) => unused.includes(code) || codes.length - index < MAX_REMEMBERED_CODES);
    trust.commit({ codes: [...kept, issued] });
    const { id, expiresAt } = summarise(issued);
    const confinement = grants.kind === "connection" ? grants.confinement : undefined;
    audit.record(trust, "code.issue", "ok", { code: id, ...grants, confinement: undefined, ...confinement, expiresAt });
    const where = this.#ownAddresses();
    return { code: encodeCode({ kind: grants.kind, issuer: trust.id, secret, ...shorten(where) }), id, expiresAt };
  }

  /** It names a relay even before the engine has reached one, so that issuing a code never waits. */
  #ownAddresses(): Addresses {
    const { network } = this.deps;
    const { addresses, relayUrl } = network.ownAddresses();
    const relays = network.relays.usePublic ? network.publicRelays : network.relays.urls;
    return { addresses, relayUrl: relayUrl ?? relays[0] ?? null };
  }

  /** Passes for an unused code, and for a retry by the machine that used it. A refusal never spends the code. */
  #check(caller: MachineId, { protocol, secret }: Redemption, kind: CodeKind): IssuedCode {
    checkProtocol(protocol, "the redeeming machine", "the issuing machine");
    const hash = hashSecret(Buffer.from(secret, "hex"));
    const code = this.deps.trust.state.codes.find((candidate) => candidate.hash === hash);
    if (!code) throw new MeshError("code_unknown", "The issuing machine does not know that code.");
    if (code.grants.kind !== kind) throw wrongKind(code.grants.kind);
    if (this.deps.trust.roster.removedBy(caller)) {
      throw new MeshError("removed", "This machine's key was removed from that fleet, and can never return.");
    }
    if (wasUsedBy(code, caller)) return code;
    const status = statusOf(code);
    if (status === "used") throw alreadyUsed(summarise(code).uses);
    if (status === "cancelled") throw new MeshError("code_cancelled", "That code was cancelled by its issuer.");
    if (status === "expired") throw new MeshError("code_expired", `That code expired ${formatAgo(code.expiresAt)}.`);
    return code;
  }

  #spend(code: IssuedCode, user: Named): IssuedCode[] {
    return this.deps.trust.state.codes.map((other) => (other === code ? afterUse(code, user) : other));
  }

  #find(which: string): IssuedCode {
    const secret = orUndefined(() => decodeCode(which).secret);
    const hash = secret ? hashSecret(secret) : which.trim().toLowerCase();
    const code = this.deps.trust.state.codes.find((candidate) => [candidate.hash, idOf(candidate)].includes(hash));
    if (code) return code;
    throw new MeshError("code_unknown", "No such code was issued here.", {
      suggestion: "List them with: mesh code ls",
    });
  }
}

export function wrongKind(actual: CodeKind): MeshError {
  return actual === "invite"
    ? new MeshError("code_wrong_kind", "That is an invite to join a fleet, not a connection code.", {
        suggestion: "If you want that fleet's members to control this machine, a person can run: mesh join CODE",
      })
    : new MeshError("code_wrong_kind", "That is a connection code, not an invite.", {
        suggestion: "To drive its machine for a while, run: mesh trust CODE",
      });
}

/** Enough addresses to connect on a LAN or over either IP version; the rest come with the first hello. */
function shorten({ addresses, relayUrl }: Addresses): Addresses {
  // Container bridges live in 172.16/12, and nobody else can reach them.
  const isBridge = (address: string): number => Number(/^172\.(1[6-9]|2\d|3[01])\./.test(address));
  const ipv4 = addresses.filter((address) => !address.startsWith("[")).sort((a, b) => isBridge(a) - isBridge(b));
  const isUseful = (address: string): boolean => ipv4.length === 0 || !address.startsWith("[::1]");
  const ipv6 = addresses.filter((address) => address.startsWith("[") && isUseful(address));
  return { addresses: [...ipv4.slice(0, 4), ...ipv6.slice(0, 1)], relayUrl };
}

function alreadyUsed(uses = 1): MeshError {
  return new MeshError(
    "code_used",
    `That code has already been used${uses > 1 ? `, by all ${uses} machines that it admits` : ""}.`,
  );
}
