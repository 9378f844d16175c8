/**
 * Signed roster records. The signature covers the body's exact text, so no canonical JSON is needed, and a release
 * can pass on fields and kinds that it does not know.
 */
import { createHash } from "node:crypto";
import { z } from "zod";
import { isSignedBy, type Identity, type MachineId } from "./identity.js";

/** Keeps these signatures apart from anything else that the machine key signs. */
const SIGNING_CONTEXT = "mesh roster record 1\0";
/** Room for a removal that lists about 5,000 records. */
const MAX_BODY_CHARS = 256 * 1024;
const MAX_OTHER_BODY_CHARS = 1024;

export const NAME_PATTERN = /^[\p{L}\p{N}][\p{L}\p{M}\p{N}._-]{0,62}$/u;
export const TAG_PATTERN = /^[\p{L}\p{N}][\p{L}\p{M}\p{N}._-]*$/u;
export const MAX_TAG_CHARS = 32;
/** As many of the longest as fit in one record. */
export const MAX_TAGS = 20;
/** As many as fit in one record while `seq` has up to seven digits. */
export const MAX_RANGES = 40;

const key = z.string().regex(/^[0-9a-f]{64}$/);
const name = z
  .string()
  .regex(NAME_PATTERN)
  .refine((text) => text.toLowerCase() !== "local");
const role = z.enum(["member", "worker"]);
const tags = z.array(z.string().max(MAX_TAG_CHARS).regex(TAG_PATTERN)).max(MAX_TAGS);
export const RelayUrl = z.url({ protocol: /^https?$/ }).max(200);
export const RecordId = z.string().regex(/^[\w-]{43}$/);

const Header = z.object({
  kind: z.string().max(32),
  /** The founder's id. */
  fleet: key,
  signer: key,
  subject: key,
  /** A logical clock: one more than the highest that the signer had seen. */
  seq: z.int().min(0),
});

const Statement = z.discriminatedUnion("kind", [
  /** An ephemeral machine is a worker to the roster, so that it can sign nothing. `ephemeral` is the role that it acts in. */
  z.object({ kind: z.literal("admit"), name, role, ephemeral: role.optional() }),
  z.object({ kind: z.literal("rename"), name }),
  /** `keep` lists the subject's own records that remain valid. */
  z.object({ kind: z.literal("remove"), keep: z.array(RecordId) }),
  /** The subject serves a relay at `url`, or no longer does. */
  z.object({ kind: z.literal("relay"), url: RelayUrl.nullable() }),
  /** Each names only what changes, so two members that tag a machine while apart both have their way. */
  z.object({ kind: z.literal("tag"), tags }),
  z.object({ kind: z.literal("untag"), tags }),
  /** See forgetting.ts. Each range includes both its ends. */
  z.object({ kind: z.literal("forget"), ranges: z.array(z.tuple([z.int(), z.int()])).max(MAX_RANGES) }),
]);
const KNOWN_KINDS = new Set<string>(Statement.options.map((option) => option.shape.kind.value));

export const SignedRecord = z.object({ body: z.string().max(MAX_BODY_CHARS), signature: z.base64url().length(86) });

export type SignedRecord = z.infer<typeof SignedRecord>;
export type Statement = z.infer<typeof Statement>;
type Header = Omit<z.infer<typeof Header>, "kind">;
export type RosterRecord = Header & (Statement | { kind: "unknown" }) & { id: string; signed: SignedRecord };

export function recordId(signed: SignedRecord): string {
  return createHash("sha256").update(signed.body).digest("base64url");
}

export function signRecord(signer: Identity, content: Omit<Header, "signer"> & Statement): RosterRecord {
  const body = JSON.stringify({ ...content, signer: signer.id });
  const record = readRecord({ body, signature: signer.sign(signedBytes(body)).toString("base64url") });
  if (!record) throw new Error(`refusing to sign a malformed ${content.kind} record`);
  return record;
}

/** Undefined unless the record is well formed. Its signature is for `isAuthentic` to check. */
export function readRecord(signed: SignedRecord): RosterRecord | undefined {
  const json = parseBody(signed);
  const header = Header.safeParse(json).data;
  if (!header || (header.kind !== "remove" && signed.body.length > MAX_OTHER_BODY_CHARS)) return undefined;
  const statement = KNOWN_KINDS.has(header.kind) ? Statement.safeParse(json).data : { kind: "unknown" as const };
  if (!statement) return undefined;
  return { ...header, ...statement, id: recordId(signed), signed };
}

/** Whether the signature is valid, even if the statement is not. */
export function isIntact(signed: SignedRecord): boolean {
  const header = Header.safeParse(parseBody(signed)).data;
  return header !== undefined && isAuthentic({ signer: header.signer, signed });
}

function parseBody({ body }: SignedRecord): unknown {
  try {
    return JSON.parse(body);
  } catch {
    return undefined;
  }
}

export function isAuthentic({ signer, signed }: Pick<RosterRecord, "signer" | "signed">): boolean {
  return isSignedBy(signer, signedBytes(signed.body), Buffer.from(signed.signature, "base64url"));
}

/** The one record that a worker may sign. Its text is fixed, so that a worker cannot fill the roster with variants. */
export function workerLeaving(fleet: MachineId, worker: MachineId): Omit<Header, "signer"> & Statement {
  return { fleet, subject: worker, seq: 0, kind: "remove", keep: [] };
}

export function isWorkerLeaving({ fleet, signer, signed }: RosterRecord): boolean {
  return signed.body === JSON.stringify({ ...workerLeaving(fleet, signer), signer });
}

function signedBytes(body: string): Buffer {
  return Buffer.from(SIGNING_CONTEXT + body);
}

/** The record that starts a fleet of one. */
export function foundFleet(founder: Identity, machineName: string): RosterRecord {
  const fleet = founder.id;
  return signRecord(founder, { kind: "admit", fleet, subject: fleet, seq: 0, name: machineName, role: "member" });
}
