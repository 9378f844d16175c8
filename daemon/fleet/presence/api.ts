/** The operations between daemons. Both sides ignore unknown fields, so that a later release can add some. */
import { z } from "zod";
import { RecordId, SignedRecord } from "../../../certs/records.js";
import { MAX_RECORDS } from "../../../certs/roster.js";
import { MeshError } from "../../base/errors.js";
import { MachineIdText } from "../../base/schemas.js";
import { operation } from "../../rpc/operation.js";
import { Addresses, Profile } from "../../state/peer-facts.js";

/**
 * Raise `newest` for a change that older daemons must be told of, and `oldest` only when support ends. A hello and a
 * redemption keep their required fields even then, or an older daemon could not read far enough to say so.
 */
export const PROTOCOL = { oldest: 1, newest: 1 } as const;

export const STRANGER_BODY_BYTES = 64 * 1024;

export const Short = z.string().max(256);
export const Records = z.array(SignedRecord).max(2 * MAX_RECORDS);
const RecordIds = z.array(RecordId).max(2 * MAX_RECORDS);
export const Protocol = z.object({ oldest: z.int(), newest: z.int() });

export const Hello = z.object({
  protocol: Protocol,
  /** New at each start, which tells a restart from a second connection. */
  instance: Short,
  /** The sender still has another link to the receiver. */
  isConnected: z.boolean().optional(),
  profile: Profile.optional(),
  /** The sender's addresses. */
  whereabouts: Addresses.optional(),
  /** For a machine that has not yet heard of the sender. */
  admission: z.array(SignedRecord).max(128).optional(),
});

export const Located = z.array(Addresses.extend({ id: MachineIdText })).max(MAX_RECORDS);

const Sighting = z.object({
  id: MachineIdText,
  isOnline: z.boolean(),
  addresses: Addresses.shape.addresses,
  lastSeenAt: z.number().min(0).max(8e15).optional(),
  profile: Profile.optional(),
});

export type Sighting = z.infer<typeof Sighting>;
export type Hello = z.infer<typeof Hello>;
export type Located = z.infer<typeof Located>;

const JobName = z.object({ jobId: Short, name: Short.nullable() });
const Refusal = z.object({ code: Short, message: z.string(), suggestion: z.string(), details: z.unknown().optional() });

export const hello = operation({
  route: "POST /peer/hello",
  summary: "Open a session, or update one",
  needs: "anyone",
  audit: "connect",
  isRoutine: true,
  bodyLimit: STRANGER_BODY_BYTES,
  input: Hello,
  output: z.union([z.object({ hello: Hello }), z.object({ refusal: Refusal, records: Records })]),
});

export const sync = operation({
  route: "POST /peer/sync",
  summary: "Offer roster records, and get those that are missing from `have`",
  needs: "fleet",
  audit: "sync",
  isRoutine: true,
  input: z.object({ records: Records, have: RecordIds.optional() }),
  output: z.object({
    records: Records,
    /** Jobs that the machines which those records removed have left running there. */
    jobsLeftRunning: z.array(JobName).max(1000).default([]),
  }),
});

export const locate = operation({
  route: "POST /peer/locate",
  summary: "Ask where other machines of the fleet are",
  needs: "fleet",
  audit: "locate",
  isRoutine: true,
  input: z.object({ ids: z.array(MachineIdText).max(MAX_RECORDS) }),
  output: z.object({ located: Located }),
});

/** A machine without this feature expects a link to every other. */
export const FEWER_LINKS = "fewer-links";

export const sightings = operation({
  route: "GET /peer/sightings",
  summary: "Ask which machines of the fleet are online",
  needs: "fleet",
  audit: "sightings",
  feature: FEWER_LINKS,
  isRoutine: true,
  output: z.object({ sightings: z.array(Sighting).max(MAX_RECORDS) }),
});

/** Throws when two daemons have no protocol version in common, naming the one to upgrade. */
export function checkProtocol(theirs: Hello["protocol"], them: string, us: string): void {
  const older = theirs.newest < PROTOCOL.oldest ? them : theirs.oldest > PROTOCOL.newest ? us : undefined;
  if (!older) return;
  throw new MeshError("version_mismatch", `The mesh on ${older} is too old to talk to the other machine's.`, {
    suggestion: `Upgrade mesh on ${older}.`,
  });
}
