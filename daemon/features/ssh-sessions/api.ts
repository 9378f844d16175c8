import { z } from "zod";
import { RECONNECT_SEC } from "../../base/limits.js";
import { Command, Count, Environment, Failure, MachineIdText, MachineRef } from "../../base/schemas.js";
import { operation, type Frame } from "../../rpc/operation.js";
import { ExecResult } from "../exec/api.js";
import { MAX_TERMINAL_SIDE, SessionFrame, SESSIONS_FEATURE, SIGNALS } from "./frames.js";

const Endpoint = z.object({ ip: z.string(), port: z.int() });
export type Endpoint = z.infer<typeof Endpoint>;

export const connect = operation({
  route: "GET /v1/machines/:machine/connection",
  summary: "Reach a machine, and describe the link to it. It sends nothing on a link that is already up",
  needs: "owner",
  machines: ({ machine }) => [machine],
  input: { machine: MachineRef },
  output: z.object({
    id: MachineIdText,
    name: z.string(),
    version: z.string(),
    features: z.array(z.string()).describe("What it has that release 0.3.0 lacks"),
    local: Endpoint,
    remote: Endpoint.describe("Where the link reaches it. On a relay, an address that it has reported"),
  }),
});

const Side = z.int().min(1).max(MAX_TERMINAL_SIDE);
export const Resize = z.strictObject({ cols: Side, rows: Side });
export type Resize = z.infer<typeof Resize>;
export const Signal = z.strictObject({ signal: z.enum(SIGNALS) });

export const CommandStart = z.strictObject({
  command: Command.optional().describe("Absent for the login shell"),
  env: Environment.optional(),
  forwardAgent: z.boolean().optional().describe("Give it an SSH_AUTH_SOCK that leads to the caller"),
});

export const TerminalStart = CommandStart.extend({
  size: Resize,
  modes: z
    .array(z.tuple([z.int(), Count]))
    .max(256)
    .describe("Opcodes and values, as in RFC 4254, section 8"),
});
export type SessionStart = z.infer<typeof CommandStart> | z.infer<typeof TerminalStart>;

const Ack = z.object({ bytes: Count });
const Exit = ExecResult.pick({ exitCode: true, signal: true }).extend({ status: z.literal("exited") });
const AgentConnection = z.object({ id: Count });
const AgentData = AgentConnection.extend({ data: z.base64() });

const EITHER_WAY: Omit<Frame, "from">[] = [
  { type: SessionFrame.ack, summary: "Data has been passed on. Pause at 4 MiB unacknowledged", message: Ack },
  { type: SessionFrame.agentData, summary: "Bytes of a connection to the agent", message: AgentData },
  { type: SessionFrame.agentEnd, summary: "The end of those bytes", message: AgentConnection },
  { type: SessionFrame.agentClose, summary: "That connection has closed", message: AgentConnection },
];

const FRAMES: Frame[] = [
  { type: SessionFrame.stdin, from: "client", summary: "Input" },
  { type: SessionFrame.stdinEnd, from: "client", summary: "The end of input" },
  { type: SessionFrame.signal, from: "client", summary: "Signal the program's process group", message: Signal },
  { type: SessionFrame.closeStdout, from: "client", summary: "Close the program's standard output" },
  { type: SessionFrame.hangUp, from: "client", summary: "Close all of its output, or its terminal" },
  { type: SessionFrame.started, from: "server", summary: "The program has started" },
  { type: SessionFrame.stdout, from: "server", summary: "Standard output" },
  { type: SessionFrame.outputEnd, from: "server", summary: "The end of all output" },
  { type: SessionFrame.agentOpen, from: "server", summary: "A connection to the agent", message: AgentConnection },
  { type: SessionFrame.exit, from: "server", summary: "Last: the program and its output have ended", message: Exit },
  { type: SessionFrame.error, from: "server", summary: "Last: it failed", message: Failure },
  ...EITHER_WAY.flatMap((frame): Frame[] => [
    { ...frame, from: "client" },
    { ...frame, from: "server" },
  ]),
];

export const command = operation({
  route: "GET /v1/ssh/command",
  summary: "Run a command or a shell by sshd's rules. When the caller goes, its pipes are closed and it is left to run",
  needs: "exec",
  audit: "exec",
  reconnectSec: RECONNECT_SEC.connection,
  feature: SESSIONS_FEATURE,
  stream: [
    { type: SessionFrame.start, from: "client", summary: "First: what to run", message: CommandStart },
    { type: SessionFrame.stderr, from: "server", summary: "Standard error" },
    ...FRAMES,
  ],
});

export const terminal = operation({
  route: "GET /v1/ssh/terminal",
  summary: "Run a command or a shell on a plain pseudo-terminal, which hangs up when the caller goes",
  needs: "terminal",
  audit: "terminal.open",
  reconnectSec: RECONNECT_SEC.connection,
  feature: SESSIONS_FEATURE,
  stream: [
    { type: SessionFrame.start, from: "client", summary: "First: what to run", message: TerminalStart },
    { type: SessionFrame.resize, from: "client", summary: "The terminal's new size", message: Resize },
    ...FRAMES,
  ],
});
