/** Schemas that several features use. */
import { z } from "zod";
import { CAPABILITIES } from "./capabilities.js";
import { MAX_TIMEOUT_SEC, MAX_WAIT_SEC, RECONNECT_SEC } from "./limits.js";

export const MachineIdText = z.string().regex(/^[0-9a-f]{64}$/);
/** A machine as a person names it. */
export const MachineRef = z.string().min(1).max(256);
/** MACHINES: one machine, `a,b`, `@TAG` or `@all`. */
export const Selector = z.string().min(1).max(8192);
/** Tags as a person types them. */
export const TagList = z.array(z.string().max(256)).max(100);
export const CapabilityList = z.array(z.enum(CAPABILITIES)).max(64);
export const Ok = z.object({ ok: z.boolean() });
export const Time = z.iso.datetime();
export const Count = z.int().min(0);

/** Half a surrogate pair would be written as U+FFFD. */
export const WholeText = z.string().refine((text) => !/\p{Surrogate}/u.test(text), "holds half of a Unicode character");
/** Text that goes to the system as an argument, a path or a variable. */
export const SystemText = WholeText.regex(/^[^\0]*$/, "must not hold a NUL character");
export const Environment = z.record(WholeText.regex(/^[^=\0]+$/, "is not a variable's name"), SystemText);
export const Command = SystemText.min(1).max(120_000);
export const TimeoutSec = z.number().positive().max(MAX_TIMEOUT_SEC);
export const WaitSec = z.number().min(0).max(MAX_WAIT_SEC);
export const ReconnectSec = z
  .number()
  .min(0)
  .max(RECONNECT_SEC.max)
  .describe("If the link is lost, wait this many seconds for another and go on; 0 gives up at once");

/** For a tool's argument: a larger number counts as `limit`, where REST would refuse it. */
export function clamped(number: z.ZodNumber, limit: number, description: string): z.ZodType<number | undefined> {
  return number
    .transform((value) => Math.min(value, limit))
    .optional()
    .describe(`${description}; more than ${limit} counts as that`);
}

/** The fields that say what a confined guest was given. All are absent for any other. */
export const GuestBounds = {
  folder: z.string().max(32_768).optional().describe("The only folder whose files the guest may use"),
  readOnly: z.boolean().optional().describe("The guest may not change that folder"),
  port: z.int().min(1).max(65_535).optional().describe("The only port, on loopback, that the guest may reach"),
};

/** An error, as part of a reply. */
export const Failure = z.object({
  code: z.string(),
  message: z.string(),
  suggestion: z.string(),
  details: z.record(z.string(), z.string()).optional().describe("The facts in the message, for programs"),
});

export const Gpu = z.object({
  index: z.int(),
  model: z.string().max(200),
  memoryTotalMiB: z.number().nullable(),
});
export type Gpu = z.infer<typeof Gpu>;

export const ProviderName = z.string().regex(/^[a-z0-9][\w.-]{0,63}$/i, "must be letters, digits, dots or dashes");
export const ImageName = z.string().regex(/^[a-z0-9][\w.:/@-]{0,254}$/i, "is not the name of a Docker image");

export const View = z.enum(["text", "raw"]);
export type View = z.infer<typeof View>;

/** Literal text, or a regular expression. */
export const Pattern = z.string().min(1).max(1000);
