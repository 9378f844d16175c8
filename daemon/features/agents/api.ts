import { z } from "zod";
import { Failure, QueryCount, QueryFlag, SystemText, Time, type MachineRouteSpec } from "../../base/schemas.js";
import { AGENT_LIMITS as LIMITS, EVENT_KINDS, HELPER_ID, HELPER_STATES } from "./limits.js";
import { ProviderName } from "./settings-api.js";

export const HelperId = z.string().regex(HELPER_ID, "is not a helper's id");
/** An id that is asked for may be any text, so that every unknown one reads alike. */
const AskedId = z.string().min(1).max(200);
const params = z.strictObject({ session: AskedId });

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

const ToolCall = z.object({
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

/** In a query, a list is its name repeated. */
function queryList<Item extends z.ZodType<string, string>>(item: Item, max: number) {
  return z.preprocess(
    (value: z.input<Item> | z.input<Item>[]) => (typeof value === "string" ? [value] : value),
    z.array(item).max(max),
  );
}

const fieldsOf = <Shape extends z.ZodRawShape>(schema: z.ZodObject<Shape>) =>
  queryList(z.enum(Object.keys(schema.shape)), 64)
    .optional()
    .describe("Give only these");
const count = (min: number, max: number) => QueryCount.pipe(z.int().min(min).max(max));
const kinds = queryList(z.enum(EVENT_KINDS), 64).optional();

export const AskCapabilities = z.strictObject({
  provider: ProviderName.optional(),
  fields: fieldsOf(AgentCapabilities),
  probe: QueryFlag.default(true).describe("Start each provider for a handshake, unless that was done lately"),
  refresh: QueryFlag.default(false).describe("Forget earlier handshakes"),
});

export const ListHelpers = z.strictObject({
  provider: ProviderName.optional(),
  state: z.enum(HELPER_STATES).optional(),
  name: Label.optional(),
  tags: queryList(Tags.element, LIMITS.tags).optional().describe("Those that have all of these"),
  includeOrphaned: QueryFlag.optional(),
  limit: count(1, 100).default(20),
  fields: fieldsOf(HelperSummary),
});

export const OpenHelper = z
  .strictObject({
    provider: ProviderName.optional(),
    workspace: SystemText.min(1).max(4096).optional(),
    mode: Mode.optional().describe("host by default"),
    nativeTools: NativeTools.optional().describe("none by default"),
    model: Label.optional(),
    resumeSession: AskedId.optional(),
    resumeProviderSession: Label.optional(),
    fork: z.boolean().optional(),
    name: Label.optional(),
    tags: Tags.optional(),
    storeThinking: z.boolean().optional(),
    idleTimeoutSecs: z
      .int()
      .min(LIMITS.minIdleSecs)
      .max(LIMITS.keptDays * 86_400)
      .optional(),
    allowUnverified: z.boolean().optional(),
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
    detach: z.boolean().optional().describe("Let go, but leave running"),
    purge: z.boolean().optional().describe("Delete the record too"),
  })
  .refine(
    ({ sessionIds, all }) => Boolean(sessionIds) !== Boolean(all),
    "Give either the helpers' ids or all, not both",
  )
  .refine(({ detach, purge }) => !(detach && purge), "A helper cannot be both detached and purged");

const Closed = z.object({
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
    .refine((text) => Buffer.byteLength(text) <= LIMITS.textBytes, "is over 32 KiB; put the rest in a file there"),
  steer: z.boolean().optional().describe("If a turn is in progress, add to it"),
  awaitMs: z.int().min(0).max(LIMITS.sendAwaitMs).default(0),
  timeoutMs: z.int().min(1).max(LIMITS.maxTurnMs, "must be at most an hour").default(LIMITS.defaultTurnMs),
});

export const ReadEvents = z
  .strictObject({
    since: QueryCount.optional().describe("Events after this sequence number; from the first by default"),
    before: QueryCount.optional().describe("The last events before this one"),
    limit: count(1, 200).default(50),
    kinds,
    turnId: AskedId.optional(),
    awaitMs: count(0, LIMITS.readAwaitMs).default(0),
  })
  .refine(({ since, before }) => since === undefined || before === undefined, "Give since or before, not both")
  .refine(({ before, awaitMs }) => before === undefined || awaitMs === 0, "A read with before cannot wait");

const FollowEvents = z.strictObject({
  since: QueryCount.default(0),
  kinds,
  turnId: AskedId.optional().describe("Only this turn's, and only until it ends"),
  wait: QueryFlag.default(true).describe("false ends it after those stored so far"),
});

const EventPage = z.object({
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

const needs = "agents";

export const agentRoutes = {
  "GET /v1/agents/capabilities": {
    summary: "The machine's providers, modes and limits",
    needs,
    action: "agent.capabilities",
    query: AskCapabilities,
    reply: AgentCapabilities.partial(),
  },
  "GET /v1/agents": {
    summary: "The caller's helpers, newest first",
    needs,
    action: "agent.list",
    query: ListHelpers,
    reply: z.object({
      sessions: z.array(HelperSummary.partial().extend({ sessionId: HelperId })),
      omitted: z.int().describe("Older ones past the limit"),
    }),
  },
  "POST /v1/agents": {
    summary: "Start, resume or fork a helper",
    needs,
    action: "agent.open",
    body: OpenHelper,
    reply: HelperSummary,
  },
  "POST /v1/agents/close": {
    summary: "Stop, detach or purge helpers",
    needs,
    action: "agent.close",
    body: CloseHelpers,
    reply: Closed,
  },
  "GET /v1/agents/:session": {
    summary: "One helper's progress, token use, failures and tool calls",
    needs,
    action: "agent.get",
    params,
    query: z.strictObject({ fields: fieldsOf(Helper) }),
    reply: Helper.partial().extend({ sessionId: HelperId }),
  },
  "POST /v1/agents/:session/messages": {
    summary: "Start a turn, or steer the one in progress",
    needs,
    action: "agent.send",
    params,
    body: SendMessage,
    reply: z.object({ sessionId: HelperId, steered: z.boolean(), turn: Turn }),
  },
  "POST /v1/agents/:session/cancel": {
    summary: "Stop a turn, by force after a grace",
    needs,
    action: "agent.cancel",
    params,
    body: z.strictObject({ turnId: AskedId.optional() }),
    reply: z.object({ sessionId: HelperId, state: z.enum(HELPER_STATES), turn: Turn, toolCalls: z.array(ToolCall) }),
  },
  "GET /v1/agents/:session/events": {
    summary: "A page of a helper's events",
    needs,
    action: "agent.read",
    params,
    query: ReadEvents,
    reply: EventPage,
  },
  "GET /v1/agents/:session/follow": {
    summary: "A helper's events as they come, one JSON object a line, until it stops",
    needs,
    action: "agent.follow",
    params,
    query: FollowEvents,
  },
} as const satisfies Record<string, MachineRouteSpec>;
