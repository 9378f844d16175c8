/** Runs a session's command or shell on the target, and joins it to the session's channel. */
import type { Duplex } from "node:stream";
import { ignore } from "../daemon/base/async.js";
import { MeshError } from "../daemon/base/errors.js";
import { messageFrame } from "../daemon/base/frames.js";
import { followExec, lostContact, type ExecExit, type ExecListener } from "../daemon/features/exec/frames.js";
import { AgentConnections, readAgentMessage } from "../daemon/features/ssh-sessions/agent-connections.js";
import { Receiver, Sender } from "../daemon/features/ssh-sessions/flow.js";
import { SessionFrame, SIGNALS } from "../daemon/features/ssh-sessions/frames.js";
import type { Channel } from "./channel.js";
import type { Connection } from "./connection.js";
import { readSize, type SessionSettings } from "./session-settings.js";
import type { Target } from "./target.js";
import type { Reader } from "./wire.js";

export interface ProgramRequest {
  connection: Connection;
  channel: Channel;
  target: Target;
  settings: SessionSettings;
  /** Absent for the login shell. */
  command: string | undefined;
}

type ProgramRoute = "GET /v1/ssh/command" | "GET /v1/ssh/terminal" | "GET /v1/exec/stream";

/** Resolves once the program's output has been written to the channel. Rejects when its outcome is unknown. */
export async function runProgram({
  connection,
  channel,
  target,
  settings,
  command,
}: ProgramRequest): Promise<ExecExit> {
  const { env, terminal, forwardAgent } = settings;
  const route = terminal ? "GET /v1/ssh/terminal" : "GET /v1/ssh/command";
  const opened = openStream(target, route, { command, env, forwardAgent: forwardAgent || undefined, ...terminal });
  // A failure to open is reported below.
  const send = (frame: Buffer): unknown => opened.then((stream) => stream.writable && stream.write(frame), ignore);
  channel.onRequest = (name, fields) => {
    const frame = frameFor(name, fields, terminal !== undefined);
    if (frame) send(frame);
    return frame !== undefined;
  };
  channel.once("end", () => send(messageFrame(SessionFrame.stdinEnd)));
  channel.once("remoteClose", () => send(messageFrame(SessionFrame.hangUp)));
  channel.outlivesRemote = true;

  const stream = await opened;
  const sender = new Sender(stream);
  const receiver = new Receiver(stream);
  const agents = new AgentConnections(stream);
  const queues = { stdout: receiver.createQueue().open(channel), stderr: receiver.createQueue().open(channel.stderr) };
  const flushed = (): Promise<unknown> => Promise.all([queues.stdout.flushed(), queues.stderr.flushed()]);
  let hasOutputEnded = false;
  sender.add(SessionFrame.stdin, channel);
  try {
    return await follow(stream, channel, target, {
      output(name, bytes) {
        if (!hasOutputEnded) receiver.deliver(bytes, queues[name]);
      },
      other(type, payload) {
        if (type === SessionFrame.ack) sender.onAck(payload);
        else if (type === SessionFrame.outputEnd && !hasOutputEnded) {
          hasOutputEnded = true;
          void flushed().then(() => channel.endOutput());
        } else if (type === SessionFrame.agentOpen && forwardAgent) {
          agents.add(readAgentMessage(payload).id, () => connection.openChannel("auth-agent@openssh.com"));
        } else agents.onFrame(type, payload);
      },
    });
  } finally {
    agents.closeAll();
    await flushed();
  }
}

export async function openStream(
  { client, machine, name }: Target,
  route: ProgramRoute,
  start: object,
): Promise<Duplex> {
  const opening = messageFrame(SessionFrame.start, start);
  return client.stream(route, {}, { machine, opening }).catch((error: unknown) => {
    throw MeshError.from(error).is("link_lost") ? unknownOutcome(name, lostContact(name).reason) : error;
  });
}

/** Follows the stream to its last frame, and ends it if the channel closes first. */
export async function follow(
  stream: Duplex,
  channel: Channel,
  { name }: Target,
  listener: ExecListener,
): Promise<ExecExit> {
  if (channel.destroyed) stream.end();
  else channel.once("close", () => stream.end());
  const outcome = await followExec(stream, name, listener).finally(() => stream.destroy());
  if (outcome.status === "unknown") throw unknownOutcome(name, outcome.reason);
  return outcome;
}

function unknownOutcome(machine: string, reason: string): MeshError {
  return new MeshError("link_lost", reason, { suggestion: `Check on ${machine} what it did before you run it again.` });
}

/** The frame that passes a request on to a running program, if it is one that is granted. */
function frameFor(request: string, fields: Reader, hasTerminal: boolean): Buffer | undefined {
  if (request === "eow@openssh.com") return messageFrame(SessionFrame.closeStdout);
  if (request === "window-change" && hasTerminal) return messageFrame(SessionFrame.resize, readSize(fields));
  if (request !== "signal") return undefined;
  const name = `SIG${fields.text()}`;
  return SIGNALS.some((signal) => signal === name) ? messageFrame(SessionFrame.signal, { signal: name }) : undefined;
}
