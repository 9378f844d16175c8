/** What mesh takes from a provider's answers. The SDK checks what a provider asks, but not what it answers. */
import { z } from "zod";

const Word = z.string().min(1).max(200);
const Count = z.number().min(0).max(Number.MAX_SAFE_INTEGER);
const Offered = z.object({});

/** An extra that is missing or malformed is only not offered. */
const maybe = <Schema extends z.ZodType>(schema: Schema) => schema.optional().catch(undefined);

export const Initialized = z
  .object({
    protocolVersion: z.int(),
    agentInfo: maybe(z.object({ name: Word, version: Word })),
    agentCapabilities: maybe(
      z.object({
        loadSession: maybe(z.boolean()),
        sessionCapabilities: maybe(z.object({ resume: maybe(Offered), fork: maybe(Offered) })),
      }),
    ),
    _meta: maybe(z.object({ steering: z.object({ supported: z.boolean() }) })),
  })
  .transform(({ protocolVersion, agentInfo, agentCapabilities: can, _meta }) => ({
    protocolVersion,
    name: agentInfo?.name ?? null,
    version: agentInfo?.version ?? null,
    resumeBy: can?.sessionCapabilities?.resume ? "session/resume" : can?.loadSession ? "session/load" : undefined,
    canFork: Boolean(can?.sessionCapabilities?.fork),
    canSteer: Boolean(_meta?.steering.supported),
  }));

const Option = z.object({
  id: Word,
  category: maybe(Word),
  currentValue: Word,
  options: maybe(z.array(z.object({ value: Word }))),
});

export const Opened = z
  .object({
    sessionId: maybe(Word),
    configOptions: maybe(z.array(maybe(Option))),
    // The older way to choose a model, which Gemini still uses.
    models: maybe(z.object({ currentModelId: Word, availableModels: z.array(z.object({ modelId: Word })) })),
  })
  .transform(({ sessionId, configOptions, models }) => {
    const option = configOptions?.find((one) => (one?.category ?? one?.id) === "model");
    const choices = option?.options?.map(({ value }) => value) ?? models?.availableModels.map(({ modelId }) => modelId);
    return {
      sessionId,
      model: option?.currentValue ?? models?.currentModelId ?? null,
      modelOption: option?.id,
      hasModels: models !== undefined,
      choices: choices?.slice(0, 20) ?? [],
    };
  });

export const Prompted = z
  .object({
    stopReason: Word,
    usage: maybe(
      z.object({ inputTokens: Count, outputTokens: Count, totalTokens: Count, cachedReadTokens: maybe(Count) }),
    ),
    // Where Gemini puts it.
    _meta: maybe(
      z.object({ quota: z.object({ token_count: z.object({ input_tokens: Count, output_tokens: Count }) }) }),
    ),
  })
  .transform(({ stopReason, usage, _meta }) => {
    const counted = _meta?.quota.token_count;
    const inputTokens = usage?.inputTokens ?? counted?.input_tokens;
    const outputTokens = usage?.outputTokens ?? counted?.output_tokens;
    if (inputTokens === undefined || outputTokens === undefined) return { stopReason, usage: null };
    const totalTokens = usage?.totalTokens ?? inputTokens + outputTokens;
    return {
      stopReason,
      usage: { inputTokens, outputTokens, cachedTokens: usage?.cachedReadTokens ?? 0, totalTokens },
    };
  });

export const Steered = z.object({ outcome: Word });

export type Abilities = Omit<z.output<typeof Initialized>, "protocolVersion">;
export type Opened = z.output<typeof Opened>;
