import { z } from "zod";
import { RECONNECT_SEC } from "../../base/limits.js";
import {
  Command,
  Count,
  Environment,
  Failure,
  MachineIdText,
  MachineRef,
  ReconnectSec,
  SystemText,
  TimeoutSec,
  View,
  WholeText,
} from "../../base/schemas.js";
import { operation } from "../../rpc/operation.js";
import { Page, ReadLog } from "../../state/output-log/schemas.js";
import { ExecFrame } from "./frames.js";

export const DEFAULT_OUTPUT_BYTES = 1024 * 1024;
/** The text view, and saving output. */
export const OUTPUT_FEATURE = "exec-output";

const OutputId = z.string().regex(/^out-[0-9a-f]{12}$/, "is not an outputId");

/** The first message of a command's stream. */
export const ExecStart = z.strictObject({
  command: Command,
  cwd: SystemText.min(1).optional(),
  env: Environment.optional(),
  timeoutSec: TimeoutSec.optional(),
  mergeOutput: z.boolean().optional(),
  elevated: z.boolean().optional(),
  maxOutputBytes: z
    .int()
    .min(256)
    .max(16 * 1024 * 1024)
    .optional()
    .describe("Of each stream, keep this much: its start and its end"),
  view: View.optional().describe("text has no escape codes, and each redrawn line in its last state"),
  saveOutput: z.boolean().optional().describe("Keep output that is longer than maxOutputBytes for an hour"),
});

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
  outputId: OutputId.optional().describe("The output was cut, and all of it can be read under this id for an hour"),
  reason: z.string().optional().describe("Why the outcome is unknown"),
});
export type ExecResult = z.infer<typeof ExecResult>;

export const run = operation({
  route: "POST /v1/machines/:machine/exec",
  summary: "Run a command and return its output",
  needs: "owner",
  machines: ({ machine }) => [machine],
  input: {
    machine: MachineRef,
    ...ExecStart.omit({ saveOutput: true }).shape,
    stdin: WholeText.optional(),
    reconnectSec: ReconnectSec.optional(),
  },
  output: ExecResult,
});

export const readOutput = operation({
  route: "GET /v1/outputs/:output",
  summary: "A page of a cut command's whole output, for the machine that ran the command",
  needs: "exec",
  audit: "exec.output",
  auditedFields: ["output"],
  feature: OUTPUT_FEATURE,
  input: { output: OutputId, ...ReadLog.shape },
  output: z.object({ outputId: OutputId, ...Page.shape }),
});

export const Saved = z.object({ outputId: OutputId });
const Skipped = z.object({ stream: z.enum(["stdout", "stderr"]), bytes: Count });
const Exit = ExecResult.pick({ exitCode: true, signal: true }).extend({ status: z.enum(["exited", "timed_out"]) });

export const stream = operation({
  route: "GET /v1/exec/stream",
  summary: "Run a command with streamed input and output",
  needs: "exec",
  alsoNeeds: (start: { elevated?: boolean }) => (start.elevated ? ["elevated"] : []),
  audit: "exec",
  reconnectSec: RECONNECT_SEC.work,
  stream: [
    { type: ExecFrame.start, from: "client", summary: "First: the command", message: ExecStart },
    { type: ExecFrame.stdin, from: "client", summary: "Input" },
    { type: ExecFrame.stdinEnd, from: "client", summary: "The end of input" },
    { type: ExecFrame.started, from: "server", summary: "The command has started" },
    { type: ExecFrame.stdout, from: "server", summary: "Standard output" },
    { type: ExecFrame.stderr, from: "server", summary: "Standard error" },
    { type: ExecFrame.skipped, from: "server", summary: "Output left out for `maxOutputBytes`", message: Skipped },
    { type: ExecFrame.saved, from: "server", summary: "The output is being kept, for `saveOutput`", message: Saved },
    { type: ExecFrame.probe, from: "server", summary: "A keepalive while input is backed up" },
    { type: ExecFrame.exit, from: "server", summary: "Last: the command has ended", message: Exit },
    { type: ExecFrame.error, from: "server", summary: "Last: it failed", message: Failure },
  ],
});
