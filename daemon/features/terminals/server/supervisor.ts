/**
 * The process that holds one terminal. It runs in the terminal's folder. When the program exits, it stores the output
 * and exits too. The daemon starts another supervisor, with no program, if anyone reads the terminal again.
 */
import { once } from "node:events";
import { existsSync, rmSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { ignore } from "../../../base/async.js";
import { MeshError, messageOf } from "../../../base/errors.js";
import { messageFrame, parseMessage, readFrames } from "../../../base/frames.js";
import type { Launch } from "../../../platform/launch.js";
import { identify, type ProcessId } from "../../../platform/processes.js";
import { endTree } from "../../../platform/process-tree.js";
import { runSupervisor } from "../../../platform/supervisor.js";
import { attempt, readNote } from "../../../state/notes.js";
import { LogWriter } from "../../../state/output-log/segments.js";
import { replaceJson } from "../../../state/replace.js";
import type { Attach } from "../api.js";
import { TerminalFrame } from "../frames.js";
import { CLOSE_GRACE_MS, MAX_TRANSCRIPT_BYTES, SupervisorFrame, TerminalFile } from "./folder.js";
import type { FinalOutput, SupervisorRead, TerminalEnd, TerminalRequest } from "./folder.js";
import { History } from "./history.js";
import { readTerminal } from "./reader.js";
import { Session } from "./session.js";
import { readSize, Viewer, type ViewerState } from "./viewer.js";

/** With no input, output, reader or viewer for this long, a terminal is abandoned, and is closed. */
const ABANDONED_MS = 7 * 86_400_000;
/** How long a finished terminal's supervisor waits for another request. */
const LINGER_MS = 10_000;
const VIEWER_WAIT_MS = 5000;
const CHECK_MS = 2000;
const MAX_VIEWERS = 256;

const viewers = new Map<string, ViewerState>();
let connections = 0;
let usedAt = Date.now();
let isStored = false;
let program: ProcessId | undefined;

void runSupervisor<TerminalRequest>(async (request) => {
  if (!request) process.exit(0);
  if (process.platform !== "win32") rmSync(request.socket, { force: true });
  const session = request.launch ? await start(request, request.launch) : restore(request);
  await once(createServer((socket) => serve(session, socket)).listen(request.socket), "listening");
  session.on("output", markUsed);
  setInterval(() => void checkIdle(session), CHECK_MS);
});

function markUsed(): void {
  usedAt = Date.now();
}

async function start({ size, awaitViewer = false, transcript }: TerminalRequest, launch: Launch): Promise<Session> {
  const { Pty } = await import("../../../platform/pty.js").catch((error: unknown) => {
    const message = `Terminals have no build for this system: ${messageOf(error).split("\n", 1).join()}`;
    throw new MeshError("unsupported_platform", message, { suggestion: "Use commands and jobs there instead." });
  });
  const session = new Session(size);
  const log = transcript === undefined ? undefined : new LogWriter(transcript, MAX_TRANSCRIPT_BYTES);
  const pty = new Pty(launch, size, (bytes) => {
    log?.write(bytes);
    session.onOutput(bytes);
  });
  session.pty = pty;
  await pty.started;
  program = { ...identify(pty.pid), isSudo: launch.isSudo };
  replaceJson(TerminalFile.process, program, { durable: false });
  session.isAwaitingViewer = awaitViewer;
  setTimeout(() => {
    session.isAwaitingViewer = false;
    session.updateFlow();
  }, VIEWER_WAIT_MS);
  session.on("resize", () => attempt(() => replaceJson(TerminalFile.size, session.screen.size, { durable: false })));
  void pty.exited.then((exitCode) => {
    markUsed();
    session.onExit(exitCode);
    return store(session, exitCode);
  });
  return session;
}

function restore({ size }: TerminalRequest): Session {
  const stored = readNote<FinalOutput>(TerminalFile.finalOutput);
  const end = readNote<TerminalEnd>(TerminalFile.end);
  if (!stored || !end)
    throw new MeshError("terminal_ended", "The terminal has ended, and its output is no longer there.");
  const session = new Session(size, new History(stored.start));
  session.history.append(Buffer.from(stored.output, "base64"));
  session.screen.write(Buffer.from(stored.screen), ignore);
  session.onExit(end.exitCode);
  isStored = true;
  return session;
}

/** On a full disk the supervisor stays, with the output in memory, and tries again. */
async function store({ history, screen }: Session, exitCode: number): Promise<void> {
  const output: FinalOutput = {
    start: history.start,
    output: history.slice(history.start, history.end).toString("base64"),
    screen: await screen.save(),
  };
  isStored = attempt(() => {
    replaceJson(TerminalFile.finalOutput, output, { durable: false });
    replaceJson(TerminalFile.end, { exitCode, endedAt: Date.now() } satisfies TerminalEnd, { durable: false });
  });
}

async function checkIdle(session: Session): Promise<void> {
  const idleMs = connections > 0 ? 0 : Date.now() - usedAt;
  // With its folder gone, nobody can ever reach it again.
  if (idleMs > ABANDONED_MS || !existsSync(TerminalFile.record)) {
    await endTree({ leader: program }, "SIGHUP", CLOSE_GRACE_MS);
    if (!existsSync(TerminalFile.record)) process.exit(0);
  }
  if (session.exitCode !== undefined && !isStored) await store(session, session.exitCode);
  if (isStored && connections === 0 && idleMs > LINGER_MS) process.exit(0);
}

function serve(session: Session, socket: Socket): void {
  connections++;
  socket.on("error", ignore).once("close", () => {
    connections--;
    markUsed();
  });
  const fail = (error: unknown): void => {
    if (socket.writable) socket.end(messageFrame(TerminalFrame.error, MeshError.from(error)));
  };
  const reply = (message: unknown): unknown => socket.end(messageFrame(SupervisorFrame.reply, message));
  let viewer: Viewer | undefined;
  const onFrame = (type: number, payload: Buffer): void => {
    if (!socket.writable) return;
    if (viewer) return viewer.onFrame(type, payload);
    if (type === TerminalFrame.attach) viewer = attach(session, socket, parseMessage(payload) as Attach);
    if (type === SupervisorFrame.read)
      readTerminal(session, parseMessage(payload) as SupervisorRead, socket).then(reply, fail);
    if (type === SupervisorFrame.resize) {
      session.resize(readSize(parseMessage(payload)));
      reply({ ok: true });
    }
    if (type === SupervisorFrame.write) {
      const bytes = Buffer.from(parseMessage(payload) as string, "base64");
      session.write(bytes);
      reply({ ok: true, bytes: bytes.length, lastSequence: session.history.settled });
    }
  };
  readFrames(socket, onFrame, fail);
}

function attach(session: Session, socket: Socket, request: Attach): Viewer {
  const state = viewers.get(request.viewer) ?? { input: 0, socket };
  // Input still on its way along the old connection would be typed twice, since the viewer is about to resend it.
  if (state.socket !== socket) state.socket.destroy();
  state.socket = socket;
  viewers.delete(request.viewer);
  viewers.set(request.viewer, state);
  for (const [name, old] of viewers) if (viewers.size > MAX_VIEWERS && old.socket.destroyed) viewers.delete(name);
  return new Viewer(session, state, socket, request);
}
