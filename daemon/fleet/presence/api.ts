/** What daemons say to each other. Unknown fields are ignored both ways, so that releases can add some. */
import { z } from "zod";
import { MAX_ADDRESSES, parseSocketAddress } from "../../../certs/addresses.js";
import { RecordId, RelayUrl, SignedRecord } from "../../../certs/records.js";
import { MAX_RECORDS } from "../../../certs/roster.js";
import { FormerKey } from "../../../certs/succession.js";
import { MachineIdText, Ok, type MachineRouteSpec } from "../../base/schemas.js";
import { Gpu } from "../../features/machines/api.js";

/**
 * Raise `newest` for a change that older daemons must be told of, and `oldest` only when support ends. A hello and a
 * redemption keep their required fields even then, or an older daemon could not read far enough to say so.
 */
export const PROTOCOL = { oldest: 1, newest: 1 } as const;

const Short = z.string().max(256);
const Records = z.array(SignedRecord).max(2 * MAX_RECORDS);
const Protocol = z.object({ oldest: z.int(), newest: z.int() });

export const Whereabouts = z.object({
  addresses: z.array(Short.refine((text) => parseSocketAddress(text) !== undefined)).max(MAX_ADDRESSES),
  relayUrl: RelayUrl.nullable(),
});

export const Profile = z.object({
  hostname: Short,
  platform: Short,
  arch: Short,
  version: Short,
  gpus: z.array(Gpu).max(64).default([]),
  /** A relay that it serves, which a member may choose for the fleet. */
  relayOffer: RelayUrl.optional(),
});

export const Hello = z.object({
  protocol: Protocol,
  /** New at each start, which tells a restart from a second connection. */
  instance: Short,
  /** The sender still has another link to the receiver. */
  isConnected: z.boolean().optional(),
  profile: Profile.optional(),
  whereabouts: Whereabouts.optional(),
  /** For a machine that has not yet heard of the sender. */
  admission: z.array(SignedRecord).max(128).optional(),
});

const Refusal = z.object({ code: Short, message: z.string(), suggestion: z.string() });
const Located = z.array(Whereabouts.extend({ id: MachineIdText })).max(MAX_RECORDS);

export type Whereabouts = z.infer<typeof Whereabouts>;
export type Profile = z.infer<typeof Profile>;
export type Hello = z.infer<typeof Hello>;

const Redeem = z.object({
  protocol: Protocol,
  secret: z.string().regex(/^[0-9a-f]{32}$/),
  name: Short,
  formerKey: FormerKey.optional(),
});

export const peerRoutes = {
  "POST /peer/hello": {
    summary: "Open a session, or update one",
    needs: "anyone",
    bodyLimit: 64 * 1024,
    action: "connect",
    body: Hello,
    reply: z.union([z.object({ hello: Hello }), z.object({ refusal: Refusal, records: Records })]),
  },
  "POST /peer/join": {
    summary: "Redeem an invite",
    needs: "anyone",
    bodyLimit: 64 * 1024,
    action: "join",
    body: Redeem,
    reply: z.object({ fleet: MachineIdText, records: Records, located: Located }),
  },
  "POST /peer/trust": {
    summary: "Redeem a connection code",
    needs: "anyone",
    bodyLimit: 64 * 1024,
    action: "trust",
    body: Redeem,
    reply: z.object({ name: Short, capabilities: z.array(Short).max(64) }),
  },
  "POST /peer/release": {
    summary: "Give up the trust that a connection code granted",
    needs: "driver",
    action: "release",
    reply: Ok,
  },
  "POST /peer/sync": {
    summary: "Offer roster records, and get those that are missing from `have`",
    needs: "fleet",
    action: "sync",
    body: z.object({
      records: Records,
      have: z
        .array(RecordId)
        .max(2 * MAX_RECORDS)
        .optional(),
    }),
    reply: z.object({
      records: Records,
      /** Jobs that the machines which those records removed have left running there. */
      jobsLeftRunning: z
        .array(z.object({ jobId: Short, name: Short.nullable() }))
        .max(1000)
        .default([]),
    }),
  },
  "POST /peer/locate": {
    summary: "Ask where other machines of the fleet are",
    needs: "fleet",
    action: "locate",
    body: z.object({ ids: z.array(MachineIdText).max(MAX_RECORDS) }),
    reply: z.object({ located: Located }),
  },
} as const satisfies Record<string, MachineRouteSpec>;
