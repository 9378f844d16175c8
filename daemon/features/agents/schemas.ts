/** The requests and replies of helper agents. */
import { z } from "zod";
import { Count, Failure, ProviderName, SystemText, Time } from "../../base/schemas.js";
import { AGENT_LIMITS as LIMITS, EVENT_KINDS, HELPER_ID, HELPER_STATES } from "./limits.js";

export const HelperId = z.string().regex(HELPER_ID, "is not a helper's id");
/** An id that is asked for may be any text, so that every unknown one reads alike. */
export const AskedId = z.string().min(1).max(200);

export const Mode = z.enum(["host", "nested"]);
export const NativeTools = z.enum(["none", "all"]);
export const Tags = z.array(z.string().min(1).max(LIMITS.tagCharacters)).max(LIMITS.tags);
const Label = SystemText.min(1).max(200);

const Usage = z.object({
  inputTokens: z.number(),
  outputTokens: z.number(),
  cachedTokens: z.number(),
  totalTokens: z.number(),
});
const Context = z.object({ usedTokens: z.number(), sizeTokens: z.number() });
const TurnStatus = z.enum(["running", "completed", "incomplete", "cancelled", "timed_out", "failed", "interrupted"]);
const ToolOutcome = z.enum(["running", "completed", "failed", "denied", "unknown"]);

export const Turn = z.object({
  turnId: z.string(),
  status: TurnStatus.describe("Only completed is success"),
  stopReason: z.string().nullable().describe("The provider's own word"),
  error: Failure.nullable(),
  forced: z.boolean().describe("It did not stop when asked, so the provider was ended"),
  startedAt: Time,
  endedAt: Time.nullable(),
  since: z.int().describe("Its events follow this sequence number"),
  toolCallCount: z.int(),
  usage: Usage.nullable(),
  text: z.string().describe("The end of the answer so far; kept for the latest turn only"),
  textTruncated: z.boolean(),
});

export const ToolCall = z.object({
  toolCallId: z.string(),
  turnId: z.string().nullable(),
  name: z.string(),
  outcome: ToolOutcome,
});

export const HelperSummary = z.object({
  sessionId: HelperId,
  name: z.string().nullable(),
  tags: z.array(z.string()),
  state: z.enum(HELPER_STATES),
  orphaned: z.boolean(),
  provider: z.string(),
  providerVersion: z.string().nullable(),
  providerSessionId: z.string().nullable(),
  model: z.string().nullable(),
  workspace: z.string(),
  mode: Mode,
  nativeTools: NativeTools,
  unverified: z.boolean().describe("It was opened without tools, which is not known to hold for this release"),
  storeThinking: z.boolean(),
  idleTimeoutSecs: z.int(),
  forkedFrom: z.string().nullable(),
  createdAt: Time,
  lastActiveAt: Time,
  turnCount: z.int(),
});

export const Helper = HelperSummary.extend({
  turn: Turn.nullable().describe("The one in progress, or else the last"),
  usage: Usage.nullable().describe("Summed over the turns, as the provider reports it"),
  context: Context.nullable(),
  failures: z.array(Failure.extend({ time: Time, turnId: z.string().nullable() })).describe("The last 10"),
  toolCalls: z.array(ToolCall).describe("The last 100; the events have the rest"),
  toolCallsOmitted: z.int(),
  lastSequence: z.int(),
});

export const HelperEvent = z.object({
  sequence: z.int(),
  time: Time,
  kind: z.string().describe(`One of ${EVENT_KINDS.join(", ")}`),
  turnId: z.string().nullable(),
  text: z.string().optional().describe("Longer text goes on in the next event"),
  toolCallId: z.string().optional(),
  name: z.string().optional(),
  status: z.string().optional().describe("A tool call's outcome, a turn's status or the helper's state"),
  stopReason: z.string().optional(),
  error: Failure.optional(),
  usage: Usage.optional(),
  context: Context.optional(),
});

const Known = z.boolean().nullable();

export const ProviderFacts = z.object({
  name: z.string(),
  installed: z.boolean(),
  probed: z.boolean().describe("It answered a handshake; until then its version and abilities are null"),
  version: z.string().nullable(),
  resume: Known,
  fork: Known,
  steer: Known,
  withoutTools: z.enum(["verified", "unverified"]).nullable(),
  problem: z.string().nullable(),
});

const ModeFacts = z.object({ available: Known, problem: z.string().nullable() });

export const AgentCapabilities = z.object({
  providers: z.array(ProviderFacts),
  modes: z.object({ host: ModeFacts, nested: ModeFacts }),
  workspaces: z.array(z.string()).describe("The folders that the owner has allowed"),
  limits: z.record(z.string(), z.number()),
});

export const fieldsOf = <Shape extends z.ZodRawShape>(
  schema: z.ZodObject<Shape>,
): z.ZodOptional<z.ZodArray<z.ZodEnum<Record<string, string>>>> =>
  z
    .array(z.enum(Object.keys(schema.shape)))
    .optional()
    .describe("Return only these");
const count = (min: number, max: number) => z.int().min(min).max(max);
const kinds = z.array(z.enum(EVENT_KINDS)).optional();

export const AskCapabilities = z.strictObject({
  provider: ProviderName.optional(),
  fields: fieldsOf(AgentCapabilities),
  probe: z.boolean().default(true).describe("Start each provider for a handshake, unless that was done lately"),
  refresh: z.boolean().default(false).describe("Forget earlier handshakes"),
});

export const ListHelpers = z.strictObject({
  provider: ProviderName.optional(),
  state: z.enum(HELPER_STATES).optional(),
  name: Label.optional(),
  tags: Tags.optional().describe("Those that have all of these"),
  includeOrphaned: z.boolean().optional().describe("Also detached ones, which resuming reclaims"),
  limit: count(1, 100).default(20),
  fields: fieldsOf(HelperSummary),
});

export const OpenHelper = z
  .strictObject({
    provider: ProviderName.optional().describe("claude, codex, gemini, or another that the machine has"),
    workspace: SystemText.min(1).max(4096).optional().describe("A folder there, inside one that the owner allowed"),
    mode: Mode.optional().describe("host by default; nested runs it in the owner's Docker image"),
    nativeTools: NativeTools.optional().describe("none by default"),
    model: Label.optional(),
    resumeSession: AskedId.optional().describe("A helper's sessionId"),
    resumeProviderSession: Label.optional().describe("The provider's own id of a session"),
    fork: z.boolean().optional().describe("Go on in a copy of the session resumed"),
    name: Label.optional(),
    tags: Tags.optional(),
    storeThinking: z.boolean().optional(),
    idleTimeoutSecs: z
      .int()
      .min(LIMITS.minIdleSecs)
      .max(LIMITS.keptDays * 86_400)
      .optional(),
    allowUnverified: z.boolean().optional().describe("Accept that having no tools may not hold for this release"),
  })
  .refine(
    (open) => !(open.resumeSession && open.resumeProviderSession),
    "Resume a helper or a provider's session, not both",
  )
  .refine((open) => !open.fork || open.resumeSession || open.resumeProviderSession, "A fork needs a session to resume");

export const CloseHelpers = z
  .strictObject({
    sessionIds: z.array(AskedId).min(1).max(100).optional(),
    all: z.boolean().optional(),
    detach: z.boolean().optional().describe("Let go, but leave running as an orphan"),
    purge: z.boolean().optional().describe("Delete the record too"),
  })
  .refine(
    ({ sessionIds, all }) => Boolean(sessionIds) !== Boolean(all),
    "Give either the helpers' ids or all, not both",
  )
  .refine(({ detach, purge }) => !(detach && purge), "A helper cannot be both detached and purged");

export const Closed = z.object({
  sessions: z.array(
    z.object({
      sessionId: HelperId,
      outcome: z.enum(["closed", "detached", "purged"]),
      confirmed: z.boolean().describe("False if a process was not seen to end"),
    }),
  ),
  notFound: z.array(z.string()),
});

export const SendMessage = z.strictObject({
  text: z
    .string()
    .min(1)
    .refine((text) => Buffer.byteLength(text) <= LIMITS.textBytes, "is over 32 KiB; put the rest in a file there")
    .describe("At most 32 KiB"),
  steer: z.boolean().optional().describe("If a turn is in progress, add to it"),
  awaitMs: z.int().min(0).max(LIMITS.sendAwaitMs).default(0),
  timeoutMs: z
    .int()
    .min(1)
    .max(LIMITS.maxTurnMs, "must be at most an hour")
    .default(LIMITS.defaultTurnMs)
    .describe("The turn is stopped after this long"),
});

export const ReadEvents = z
  .strictObject({
    since: Count.optional().describe("Events after this sequence number; from the first by default"),
    before: Count.optional().describe("The last events before this one; cannot go with since or a wait"),
    limit: count(1, 200).default(50),
    kinds,
    turnId: AskedId.optional(),
    awaitMs: count(0, LIMITS.readAwaitMs).default(0),
  })
  .refine(({ since, before }) => since === undefined || before === undefined, "Give since or before, not both")
  .refine(({ before, awaitMs }) => before === undefined || awaitMs === 0, "A read with before cannot wait");

export const FollowEvents = z.strictObject({
  since: Count.default(0),
  kinds,
  turnId: AskedId.optional().describe("Only this turn's, and only until it ends"),
  wait: z.boolean().default(true).describe("false ends it after those stored so far"),
});

export const EventPage = z.object({
  sessionId: HelperId,
  state: z.enum(HELPER_STATES),
  events: z.array(HelperEvent),
  hasMore: z.boolean().describe("In the direction of this read"),
  nextSince: z.int(),
  nextBefore: z.int(),
  lastSequence: z.int(),
  droppedEvents: z.int().describe("The oldest, which are no longer stored"),
});

export type Usage = z.infer<typeof Usage>;
export type Turn = z.infer<typeof Turn>;
export type ToolCall = z.infer<typeof ToolCall>;
export type Helper = z.infer<typeof Helper>;
export type HelperSummary = z.infer<typeof HelperSummary>;
export type HelperEvent = z.infer<typeof HelperEvent>;
export type ProviderFacts = z.infer<typeof ProviderFacts>;
export type AgentCapabilities = z.infer<typeof AgentCapabilities>;
export type AskCapabilities = z.infer<typeof AskCapabilities>;
export type ListHelpers = z.infer<typeof ListHelpers>;
export type OpenHelper = z.infer<typeof OpenHelper>;
export type CloseHelpers = z.infer<typeof CloseHelpers>;
export type Closed = z.infer<typeof Closed>;
export type SendMessage = z.infer<typeof SendMessage>;
export type ReadEvents = z.infer<typeof ReadEvents>;
export type FollowEvents = z.infer<typeof FollowEvents>;
export type EventPage = z.infer<typeof EventPage>;
