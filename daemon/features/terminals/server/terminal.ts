import { once } from "node:events";
import { closeSync, openSync, rmSync, statSync } from "node:fs";
import { connect, type Socket } from "node:net";
import { basename, join } from "node:path";
import { ignore, onAbort, pollUntil } from "../../../base/async.js";
import { MeshError } from "../../../base/errors.js";
import { frameHeader, messageFrame, parseMessage, readFrames } from "../../../base/frames.js";
import { parseInput } from "../../../base/validate.js";
import { retryWhileBusy } from "../../../platform/busy-files.js";
import { isRunning } from "../../../platform/processes.js";
import { endTree } from "../../../platform/process-tree.js";
import { startSupervisor } from "../../../platform/supervisor.js";
import type { Caller } from "../../../rpc/caller.js";
import type { Exchange } from "../../../rpc/router.js";
import { StoredProcess } from "../../../state/records.js";
import { replaceJson } from "../../../state/replace.js";
import { Attach, type Terminal, TerminalSize } from "../api.js";
import { TerminalFrame } from "../frames.js";
import { CLOSE_GRACE_MS, SupervisorFrame, TerminalFile } from "./folder.js";
import type { TerminalEnd, TerminalRecord, TerminalRequest } from "./folder.js";
import { readTerminalFile, StoredEnd, StoredRecord, throwIfShortage } from "./read.js";

export const DEFAULT_SIZE: TerminalSize = { cols: 120, rows: 32 };
const MAX_REPLY_BYTES = 8 * 1024 * 1024;
const MAX_VIEWER_MESSAGE_BYTES = 4096;

/** Supervisors that are being started for finished terminals, by folder. */
const restarts = new Map<string, Promise<void>>();

export function superviseTerminal(folder: string, request: TerminalRequest, record: TerminalRecord): Promise<void> {
  return startSupervisor(new URL("supervisor.cjs", import.meta.url), folder, request, (host) =>
    replaceJson(join(folder, TerminalFile.record), { ...record, host }, { durable: false }),
  );
}

/** One terminal, as its folder shows it. The daemon keeps nothing of a terminal in memory. */
export class StoredTerminal {
  readonly id: string;

  private constructor(
    readonly folder: string,
    readonly record: TerminalRecord,
  ) {
    this.id = basename(folder);
  }

  static open(folder: string): StoredTerminal | undefined {
    const path = join(folder, TerminalFile.record);
    const record = readTerminalFile(path, StoredRecord) ?? damagedRecord(path);
    return record && new StoredTerminal(folder, record);
  }

  get end(): TerminalEnd | undefined {
    return readTerminalFile(join(this.folder, TerminalFile.end), StoredEnd);
  }

  get status(): Terminal["status"] {
    // Checked first, since the supervisor may record the end and exit between the two reads.
    const isSupervised = isRunning(this.record.host);
    return this.end ? "exited" : isSupervised ? "running" : "unknown";
  }

  describe(caller: Caller): Terminal {
    const { title, kind, cwd, createdAt, owner, ownerName } = this.record;
    const { status } = this;
    const exitCode = this.end?.exitCode ?? null;
    const name = (this.record.isGuest && owner !== caller.owner ? null : this.record.name) ?? null;
    const facts = { name, title, kind, cwd, status, exitCode, createdAt: new Date(createdAt).toISOString() };
    return { id: this.id, ...facts, ...this.#size(), openedBy: ownerName, isYours: owner === caller.owner };
  }

  async ask<Answer>(type: number, message: unknown, signal: AbortSignal): Promise<Answer> {
    const socket = await this.#connect();
    const withdraw = onAbort(signal, () => socket.destroy());
    return new Promise<Answer>((resolve, reject) => {
      const onFrame = (kind: number, payload: Buffer): void => {
        if (kind !== SupervisorFrame.reply) throw MeshError.fromDetail(parseMessage(payload));
        resolve(parseMessage(payload) as Answer);
      };
      readFrames(socket, onFrame, reject, MAX_REPLY_BYTES);
      const closed = new MeshError("terminal_ended", "The terminal was closed.");
      socket.on("close", () => reject(signal.aborted ? MeshError.from(signal.reason) : closed));
      socket.write(messageFrame(type, message));
    }).finally(() => {
      withdraw();
      socket.destroy();
    });
  }

  /** Joins a viewer's stream to the supervisor. Only a viewer's frames pass, and its first is checked here. */
  async attach(exchange: Exchange, caller: Caller): Promise<void> {
    const supervisor = await this.#connect();
    onAbort(caller.signal, () => supervisor.destroy());
    const stream = exchange.upgrade();
    caller.begin({});
    const onFrame = (type: number, payload: Buffer): void => {
      if (type >= SupervisorFrame.read) return;
      if (type === TerminalFrame.attach)
        supervisor.write(messageFrame(type, parseInput(Attach, parseMessage(payload))));
      else if (!supervisor.write(Buffer.concat([frameHeader(type, payload.length), payload]))) stream.pause();
    };
    readFrames(stream, onFrame, () => stream.destroy(), MAX_VIEWER_MESSAGE_BYTES);
    stream.on("end", () => stream.end(() => stream.destroy()));
    supervisor.on("drain", () => stream.resume()).pipe(stream, { end: false });
    // A viewer that is cut off with no exit frame attaches again, and is then told why.
    supervisor.on("close", () => stream.end(() => stream.destroy()));
  }

  async close(): Promise<void> {
    const leader = readTerminalFile(join(this.folder, TerminalFile.process), StoredProcess);
    if (this.status !== "exited") await endTree({ leader }, "SIGHUP", CLOSE_GRACE_MS);
    // The supervisor gets time to send the exit to its viewers.
    await pollUntil(() => this.status !== "running", CLOSE_GRACE_MS);
    const supervisor = (StoredTerminal.open(this.folder) ?? this).record.host;
    if (supervisor && isRunning(supervisor)) process.kill(supervisor.pid, "SIGKILL");
    await pollUntil(() => !isRunning(supervisor), CLOSE_GRACE_MS);
    // On Windows the console's host works in this folder, and ends a moment after the supervisor.
    await retryWhileBusy(() => rmSync(this.folder, { recursive: true, force: true }));
  }

  #size(): TerminalSize {
    return readTerminalFile(join(this.folder, TerminalFile.size), TerminalSize) ?? DEFAULT_SIZE;
  }

  async #connect(): Promise<Socket> {
    if (!this.record.host) {
      throw new MeshError("state_damaged", `The terminal's ${TerminalFile.record} is damaged.`, {
        suggestion: `Close it: mesh terminal close ${this.id}`,
      });
    }
    await restarts.get(this.folder)?.catch(ignore);
    if (isRunning(StoredTerminal.open(this.folder)?.record.host)) {
      const socket = await this.#dial().catch(throwIfShortage);
      if (socket) return socket;
    }
    if (!this.end) {
      const cause = "The terminal vanished, in a reboot or because its supervisor was killed.";
      throw new MeshError("terminal_ended", `${cause} Its exit code is unknown.`);
    }
    const { folder, record } = this;
    const request = { socket: record.socket, size: this.#size() };
    const restart =
      restarts.get(folder) ?? superviseTerminal(folder, request, record).finally(() => restarts.delete(folder));
    restarts.set(folder, restart);
    await restart;
    return this.#dial();
  }

  async #dial(): Promise<Socket> {
    const { socket: name } = this.record;
    // A socket's path may be only about 100 bytes long. Linux can name the folder by a descriptor.
    const fd = process.platform === "linux" ? openSync(this.folder, "r") : undefined;
    const path =
      process.platform === "win32" ? name : join(fd === undefined ? this.folder : `/proc/self/fd/${fd}`, name);
    try {
      const socket = connect(path).on("error", ignore);
      await once(socket, "connect");
      return socket;
    } finally {
      if (fd !== undefined) closeSync(fd);
    }
  }
}

/** Lets a terminal be listed and closed. It has no owner, so no guest sees it. */
function damagedRecord(path: string): TerminalRecord | undefined {
  try {
    const createdAt = statSync(path).mtimeMs;
    return { title: "(damaged)", kind: "agent", cwd: "", owner: "", ownerName: "", createdAt, socket: "" };
  } catch {
    return undefined;
  }
}
