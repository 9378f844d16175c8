import { z } from "zod";
import { MAX_TIMEOUT_SEC } from "../../base/limits.js";
import { Environment, MachineIdText, MachineParams, SystemText, WholeText } from "../../base/schemas.js";
import type { MachineRouteSpec, RouteSpec } from "../../base/schemas.js";

export const DEFAULT_OUTPUT_BYTES = 1024 * 1024;

export const Command = SystemText.min(1).max(120_000);

const Options = z.strictObject({
  command: Command,
  cwd: SystemText.min(1).optional(),
  env: Environment.optional(),
  timeoutSec: z.number().positive().max(MAX_TIMEOUT_SEC).optional(),
  mergeOutput: z.boolean().optional(),
  elevated: z.boolean().optional(),
  maxOutputBytes: z
    .int()
    .min(256)
    .max(16 * 1024 * 1024)
    .optional()
    .describe("Of each stream, keep this much: its start and its end"),
});

/** The first message of a command's stream. */
export const ExecStart = Options;
export type ExecStart = z.infer<typeof ExecStart>;

export const ExecResult = z.object({
  machineId: MachineIdText,
  command: z.string(),
  status: z.enum(["exited", "timed_out", "unknown"]),
  exitCode: z.int().nullable().describe("128+n for signal n; null unless the status is exited"),
  signal: z.string().nullable(),
  durationMs: z.number(),
  stdout: z.string(),
  stderr: z.string(),
  truncated: z.boolean(),
  stdoutOmittedBytes: z.int(),
  stderrOmittedBytes: z.int(),
  stdoutInvalidUtf8: z.boolean().optional().describe("stdout has U+FFFD in place of bytes that were not UTF-8"),
  stderrInvalidUtf8: z.boolean().optional(),
  reason: z.string().optional().describe("Why the outcome is unknown"),
});
export type ExecResult = z.infer<typeof ExecResult>;

export const execLocalRoutes = {
  "POST /v1/machines/:machine/exec": {
    summary: "Run a command and return its output",
    params: MachineParams,
    body: Options.extend({ stdin: WholeText.optional() }),
    reply: ExecResult,
  },
} as const satisfies Record<string, RouteSpec>;

export const execRoutes = {
  "GET /v1/exec/stream": {
    summary: "Run a command with streamed input and output",
    needs: "exec",
    action: "exec",
    stream: true,
  },
} as const satisfies Record<string, MachineRouteSpec>;
