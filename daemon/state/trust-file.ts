/**
 * `identity.key` and `trust.json`, which must always match. All that decides trust is in one file, so that marking a
 * code as used and granting its access are one atomic write.
 */
import { rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { Identity } from "../../certs/identity.js";
import { SignedRecord } from "../../certs/records.js";
import { FormerKey } from "../../certs/succession.js";
import { MeshError } from "../base/errors.js";
import { CapabilityList, MachineIdText } from "../base/schemas.js";
import { shellQuote } from "../base/text.js";
import { renameWithRetrySync } from "../platform/busy-files.js";
import { requireLock } from "./lock.js";
import { damaged, readJson, readText } from "./read.js";
import { replaceFile, replaceJson, syncFolder } from "./replace.js";

const Confinement = z.object({
  capabilities: CapabilityList,
  /** A real path. */
  folder: z.string().optional(),
  readOnly: z.boolean().optional(),
  port: z.int().optional(),
});

const Terms = z.object({
  /** Empty when there is a `confinement`, since a release that does not know that field would grant these unbounded. */
  capabilities: CapabilityList,
  confinement: Confinement.optional(),
  idleMs: z.number(),
  maxMs: z.number(),
});

const Redeemer = z.object({ id: MachineIdText, name: z.string() });

const IssuedCode = z.object({
  hash: z.string(),
  grants: z.discriminatedUnion("kind", [
    z.object({
      kind: z.literal("invite"),
      role: z.enum(["member", "worker"]),
      uses: z.int().optional(),
      tags: z.array(z.string()).optional(),
      ephemeral: z.boolean().optional(),
    }),
    Terms.extend({ kind: z.literal("connection") }),
  ]),
  createdAt: z.number(),
  expiresAt: z.number(),
  /** Who took its last use. */
  usedBy: Redeemer.optional(),
  /** Who took the others, when it has several. */
  usedEarlierBy: z.array(Redeemer).optional(),
  cancelled: z.boolean().optional(),
});

/**
 * Release 0.3.0 would admit a lasting machine by an ephemeral invite. So the file calls such an invite cancelled, and
 * takes that back in a field which the release does not know.
 */
const StoredCode = IssuedCode.extend({ isStillValid: z.boolean().optional() }).transform(
  ({ isStillValid, ...code }): IssuedCode => (isStillValid ? { ...code, cancelled: false } : code),
);

function toStored(code: IssuedCode): z.input<typeof StoredCode> {
  const isEphemeral = code.grants.kind === "invite" && code.grants.ephemeral;
  return isEphemeral && !code.cancelled ? { ...code, cancelled: true, isStillValid: true } : code;
}

/** Ended trust is remembered for a while, so that the error can say what happened. */
const Temporary = z.object({
  id: MachineIdText,
  name: z.string(),
  since: z.number(),
  ended: z.enum(["lapsed", "removed"]).optional(),
});

/** May drive this machine, by a connection code issued here. */
const GuestGrant = Temporary.extend(Terms.shape).extend({ lastUsedAt: z.number(), blocked: z.boolean() });

const TrustState = z.object({
  self: MachineIdText,
  formerKey: FormerKey.optional(),
  fleet: MachineIdText,
  records: z.array(SignedRecord),
  codes: z.array(StoredCode),
  guests: z.array(GuestGrant),
  /** Machines that this one may drive, by a connection code issued there. */
  hosts: z.array(Temporary),
  /** Where this machine's owner has narrowed, widened or blocked a member. */
  access: z.record(
    MachineIdText,
    z.object({ capabilities: CapabilityList.optional(), blocked: z.boolean().optional() }),
  ),
});

export type Confinement = z.infer<typeof Confinement>;
export type Terms = z.infer<typeof Terms>;
export type IssuedCode = z.infer<typeof IssuedCode>;
export type Temporary = z.infer<typeof Temporary>;
export type GuestGrant = z.infer<typeof GuestGrant>;
export type TrustState = z.infer<typeof TrustState>;

export class TrustFile {
  readonly path: string;
  readonly #keyPath: string;
  readonly #nextKeyPath: string;

  constructor(private readonly home: string) {
    this.path = join(home, "trust.json");
    this.#keyPath = join(home, "identity.key");
    this.#nextKeyPath = `${this.#keyPath}.next`;
  }

  /** Completes or rolls back a change of key that a crash interrupted. Call with the lock held. */
  load(): { identity: Identity; state: TrustState } | undefined {
    const found = this.read();
    if (found && readKey(this.#nextKeyPath)?.id === found.identity.id)
      renameWithRetrySync(this.#nextKeyPath, this.#keyPath);
    else rmSync(this.#nextKeyPath, { force: true });
    return found;
  }

  /** Undefined only in a folder that has never had an identity. */
  read(): { identity: Identity; state: TrustState } | undefined {
    const state = readJson(this.path, TrustState);
    const next = readKey(this.#nextKeyPath);
    const identity = next && next.id === state?.self ? next : readKey(this.#keyPath);
    if (!identity && !state) return undefined;
    if (!identity) throw damaged(this.#keyPath, "it is missing");
    if (!state) throw damaged(this.path, "it is missing");
    if (state.self !== identity.id) throw damaged(this.#keyPath, `it is not the key that ${this.path} was made for`);
    return { identity, state };
  }

  save(state: TrustState): void {
    requireLock(this.home);
    replaceJson(this.path, { ...state, codes: state.codes.map(toStored) });
  }

  /** The write of trust.json is the moment at which the key changes. */
  saveWithNewKey(identity: Identity, state: TrustState): void {
    requireLock(this.home);
    replaceFile(this.#nextKeyPath, identity.toPem());
    this.save(state);
    renameWithRetrySync(this.#nextKeyPath, this.#keyPath);
    syncFolder(this.home);
  }
}

function readKey(path: string): Identity | undefined {
  const pem = readText(path);
  if (pem === undefined) return undefined;
  const mode = statSync(path).mode & 0o777;
  if (mode & 0o077 && process.platform !== "win32") {
    const suggestion = `Run: chmod 600 ${shellQuote(path)} (and, if someone may have copied it, mesh leave for a new key)`;
    const message = `${path} has mode ${mode.toString(8)}, so others may read this machine's key.`;
    throw new MeshError("state_exposed", message, { suggestion });
  }
  try {
    return Identity.fromPem(pem);
  } catch {
    throw damaged(path, "it is not an Ed25519 private key");
  }
}
