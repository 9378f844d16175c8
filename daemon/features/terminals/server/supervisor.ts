/**
 * The process that holds one terminal. It runs in the terminal's folder. After the exit it stores what there is to read
 * and goes; the daemon starts another, with no program, if anyone asks again.
 */
import { once } from "node:events";
import { existsSync, rmSync } from "node:fs";
import { createServer, type Socket } from "node:net";
import { ignore } from "../../../base/async.js";
import { MeshError, messageOf } from "../../../base/errors.js";
import { FrameDecoder, messageFrame, parseMessage } from "../../../base/frames.js";
import type { Launch } from "../../../platform/launch.js";
import { identify, type ProcessId } from "../../../platform/processes.js";
import { endTree } from "../../../platform/process-tree.js";
import { runSupervisor } from "../../../platform/supervisor.js";
import { attempt, readNote } from "../../../state/notes.js";
import { replaceJson } from "../../../state/replace.js";
import type { Attach, ReadTerminal } from "../api.js";
import { TerminalFrame } from "../frames.js";
import {
  CLOSE_GRACE_MS,
  SupervisorFrame,
  TerminalFile,
  type HostOrders,
  type Remains,
  type TerminalEnd,
} from "./folder.js";
import { History } from "./history.js";
import { readTerminal } from "./reader.js";
import { Session } from "./session.js";
import { readSize, Viewer, type Seat } from "./viewer.js";

/** With no input, output, reader or viewer for this long, a terminal is abandoned, and is closed. */
const ABANDONED_MS = 7 * 86_400_000;
/** How long a finished terminal's host waits for another question. */
const LINGER_MS = 10_000;
const VIEWER_WAIT_MS = 5000;
const CHECK_MS = 2000;
const MAX_SEATS = 256;

const seats = new Map<string, Seat>();
let connections = 0;
let usedAt = Date.now();
let isStored = false;
let program: ProcessId | undefined;

await runSupervisor<HostOrders>(async (orders) => {
  if (!orders) process.exit(0);
  if (process.platform !== "win32") rmSync(orders.socket, { force: true });
  const session = orders.launch ? await start(orders, orders.launch) : restore(orders);
  await once(createServer((socket) => serve(session, socket)).listen(orders.socket), "listening");
  session.on("output", () => (usedAt = Date.now()));
  setInterval(() => void tend(session), CHECK_MS);
});

async function start({ size, awaitViewer = false }: HostOrders, launch: Launch): Promise<Session> {
  const { Pty } = await import("../../../platform/pty.js").catch((error: unknown) => {
    throw new MeshError(
      "unsupported_platform",
      `Terminals have no build for this system: ${messageOf(error).split("\n", 1).join()}`,
      {
        suggestion: "Use commands and jobs there instead.",
      },
    );
  });
  const session = new Session(size);
  const pty = (session.pty = new Pty(launch, size, (bytes) => session.onOutput(bytes)));
  replaceJson(TerminalFile.process, (program = { ...identify(pty.pid), isSudo: launch.isSudo }), { durable: false });
  session.isAwaitingViewer = awaitViewer;
  setTimeout(() => {
    session.isAwaitingViewer = false;
    session.regulate();
  }, VIEWER_WAIT_MS);
  session.on("resize", () => attempt(() => replaceJson(TerminalFile.size, session.screen.size, { durable: false })));
  void pty.exited.then((exitCode) => {
    usedAt = Date.now();
    session.onExit(exitCode);
    return store(session, exitCode);
  });
  return session;
}

function restore({ size }: HostOrders): Session {
  const [remains, end] = [readNote<Remains>(TerminalFile.remains), readNote<TerminalEnd>(TerminalFile.end)];
  if (!remains || !end)
    throw new MeshError("terminal_ended", "The terminal has ended, and its output is no longer there.");
  const session = new Session(size, new History(remains.start));
  session.history.append(Buffer.from(remains.output, "base64"));
  session.screen.write(Buffer.from(remains.screen), ignore);
  session.onExit(end.exitCode);
  isStored = true;
  return session;
}

/** On a full disk the host stays, with the output in memory, and tries again. */
async function store({ history, screen }: Session, exitCode: number): Promise<void> {
  await screen.caughtUp();
  const remains = {
    start: history.start,
    output: history.slice(history.start, history.end).toString("base64"),
    screen: (await screen.redraw()).drawing,
  };
  isStored = attempt(() => {
    replaceJson(TerminalFile.remains, remains satisfies Remains, { durable: false });
    replaceJson(TerminalFile.end, { exitCode, endedAt: Date.now() } satisfies TerminalEnd, { durable: false });
  });
}

async function tend(session: Session): Promise<void> {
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
    usedAt = Date.now();
  });
  const fail = (error: unknown): unknown =>
    socket.writable && socket.end(messageFrame(TerminalFrame.error, MeshError.from(error)));
  const reply = (message: unknown): unknown => socket.end(messageFrame(SupervisorFrame.reply, message));
  let viewer: Viewer | undefined;
  const decoder = new FrameDecoder((type, payload) => {
    if (viewer) return viewer.onFrame(type, payload);
    if (type === TerminalFrame.attach) viewer = attach(session, socket, parseMessage(payload) as Attach);
    if (type === SupervisorFrame.read)
      readTerminal(session, parseMessage(payload) as ReadTerminal, () => socket.destroyed).then(reply, fail);
    if (type === SupervisorFrame.resize) {
      session.resize(readSize(parseMessage(payload)));
      reply({ ok: true });
    }
    if (type === SupervisorFrame.write) {
      const bytes = Buffer.from(parseMessage(payload) as string, "base64");
      session.type(bytes);
      reply({ ok: true, bytes: bytes.length, lastSequence: session.history.settled });
    }
  });
  socket.on("data", (chunk: Buffer) => {
    try {
      if (socket.writable) decoder.push(chunk);
    } catch (error) {
      fail(error);
    }
  });
}

function attach(session: Session, socket: Socket, request: Attach): Viewer {
  const seat = seats.get(request.viewer) ?? { input: 0, socket };
  // Input still on its way along the old connection would be typed twice, since the viewer is about to resend it.
  if (seat.socket !== socket) seat.socket.destroy();
  seat.socket = socket;
  seats.delete(request.viewer);
  seats.set(request.viewer, seat);
  for (const [name, old] of seats) if (seats.size > MAX_SEATS && old.socket.destroyed) seats.delete(name);
  return new Viewer(session, seat, socket, request);
}
