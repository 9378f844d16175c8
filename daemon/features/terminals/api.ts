import { z } from "zod";
import { MAX_WAIT_SEC } from "../../base/limits.js";
import { Environment, Ok, QueryCount, QueryFlag, SystemText, Time } from "../../base/schemas.js";
import type { MachineRouteSpec, RouteSpec } from "../../base/schemas.js";
import { Command } from "../exec/api.js";

export const MAX_WAIT_MS = MAX_WAIT_SEC * 1000;

const Size = z.object({ cols: z.int().min(2).max(1000), rows: z.int().min(1).max(500) });
const TerminalId = z.string().regex(/^[0-9a-f]{12}-[0-9a-f]{10}$/, "is not a terminal's id");
const params = z.strictObject({ terminal: TerminalId });

export const Terminal = Size.extend({
  id: TerminalId.describe("Starts with its machine's id, so it is enough to find the terminal"),
  title: z.string().max(1000),
  kind: z.enum(["agent", "person"]),
  cwd: z.string(),
  status: z.enum(["running", "exited", "unknown"]),
  exitCode: z.int().nullable(),
  createdAt: Time,
  openedBy: z.string(),
  isYours: z.boolean().describe("Opened from the machine that is asking"),
});

export const OpenTerminal = z.strictObject({
  ...Size.partial().shape,
  shell: SystemText.min(1).optional().describe("A program to run in place of the user's shell"),
  command: Command.optional().describe("Run this and end, in place of an interactive shell"),
  cwd: SystemText.min(1).optional(),
  env: Environment.optional(),
  title: z.string().max(200).optional(),
  kind: z.enum(["agent", "person"]).optional().describe("A person's terminal waits a moment for its viewer"),
  elevated: z.boolean().optional(),
});

export const ReadTerminal = z.strictObject({
  after: QueryCount.optional().describe("The lastSequence of the previous read"),
  timeoutMs: QueryCount.pipe(z.int().max(MAX_WAIT_MS)).optional(),
  waitFor: z.string().min(1).max(1000).optional().describe("Literal text, or a regular expression"),
  view: z.enum(["text", "screen", "raw"]).optional(),
});

export const Reading = z.object({
  output: z.string(),
  events: z.array(
    z.object({
      sequence: z.int().describe("Where the event ends"),
      type: z.enum(["gap", "output", "exit"]),
      bytes: z.int().optional(),
      exitCode: z.int().nullable().optional(),
    }),
  ),
  lastSequence: z.int(),
  hasMore: z.boolean().describe("Read again after lastSequence for the rest"),
  returnedBecause: z.enum(["matched", "exited", "quiet", "page_full", "timeout"]),
  status: z.enum(["running", "exited"]),
  exitCode: z.int().nullable(),
  cursor: z.object({ row: z.int(), column: z.int() }).optional().describe("In the screen view, from 0"),
});

/** The first message of a viewer's stream. */
export const Attach = z.object({
  ...Size.partial().shape,
  /** The same for each connection of one viewer, so that its input is counted across them. */
  viewer: z.string().min(1).max(64),
  /** The output that the viewer already has; without it, the screen is redrawn. */
  after: z.int().min(0).optional(),
});

export const TerminalSize = z.strictObject(Size.shape);
export type TerminalSize = z.infer<typeof TerminalSize>;
export type Terminal = z.infer<typeof Terminal>;
export type OpenTerminal = z.infer<typeof OpenTerminal>;
export type ReadTerminal = z.infer<typeof ReadTerminal>;
export type Reading = z.infer<typeof Reading>;
export type Attach = z.infer<typeof Attach>;

const needs = "terminal";

export const terminalRoutes = {
  "POST /v1/terminals": {
    summary: "Open a terminal",
    needs,
    action: "terminal.open",
    body: OpenTerminal,
    reply: Terminal,
  },
  "GET /v1/terminals": {
    summary: "The machine's terminals",
    needs,
    action: "terminal.list",
    reply: z.object({ sessions: z.array(Terminal) }),
  },
  "GET /v1/terminals/:terminal/output": {
    summary: "What came after a sequence number, waiting for it if need be",
    needs,
    action: "terminal.read",
    params,
    query: ReadTerminal,
    reply: Reading,
  },
  "POST /v1/terminals/:terminal/input": {
    summary: "Type into a terminal",
    needs,
    action: "terminal.write",
    params,
    body: z.strictObject({ data: z.string() }),
    reply: Ok.extend({ bytes: z.int(), lastSequence: z.int().describe("Read after this for what follows the input") }),
  },
  "POST /v1/terminals/:terminal/resize": {
    summary: "Resize a terminal",
    needs,
    action: "terminal.resize",
    params,
    body: TerminalSize,
    reply: Ok,
  },
  "GET /v1/terminals/:terminal/attach": {
    summary: "View and type, live",
    needs,
    action: "terminal.attach",
    params,
    stream: true,
  },
  "DELETE /v1/terminals/:terminal": {
    summary: "End a terminal's programs and forget it",
    needs,
    action: "terminal.close",
    params,
    reply: Ok,
  },
} as const satisfies Record<string, MachineRouteSpec>;

export const terminalLocalRoutes = {
  "GET /v1/sessions": {
    summary: "Terminals on every machine: those that agents opened from here, or all",
    query: z.strictObject({ all: QueryFlag.optional() }),
    reply: z.object({
      sessions: z.array(Terminal.extend({ machineId: z.string(), machine: z.string() })),
      unreachable: z.array(z.string()).describe("Machines that could not be asked"),
    }),
  },
} as const satisfies Record<string, RouteSpec>;
