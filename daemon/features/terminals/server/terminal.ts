import { once } from "node:events";
import { closeSync, openSync, rmSync, statSync } from "node:fs";
import { connect, type Socket } from "node:net";
import { basename, join } from "node:path";
import type { Duplex } from "node:stream";
import { ignore, onAbort, pollUntil } from "../../../base/async.js";
import { MeshError } from "../../../base/errors.js";
import { FrameDecoder, frameHeader, messageFrame, parseMessage } from "../../../base/frames.js";
import { parseInput } from "../../../base/validate.js";
import { isRunning, type ProcessId } from "../../../platform/processes.js";
import { endTree } from "../../../platform/process-tree.js";
import { startSupervisor } from "../../../platform/supervisor.js";
import type { Caller } from "../../../rpc/caller.js";
import { replaceJson } from "../../../state/replace.js";
import { Attach, type Terminal, TerminalSize } from "../api.js";
import { TerminalFrame } from "../frames.js";
import {
  CLOSE_GRACE_MS,
  SupervisorFrame,
  TerminalFile,
  type HostOrders,
  type TerminalEnd,
  type TerminalRecord,
} from "./folder.js";
import { EndNote, ProcessNote, readChecked, RecordNote, throwIfShortage } from "./notes.js";

export const DEFAULT_SIZE: TerminalSize = { cols: 120, rows: 32 };

/** Hosts that are being started for finished terminals, by folder. */
const reviving = new Map<string, Promise<void>>();

export function startHost(folder: string, orders: HostOrders, record: Omit<TerminalRecord, "host">): Promise<void> {
  const onStarted = (host: ProcessId): void =>
    replaceJson(join(folder, TerminalFile.record), { ...record, host }, { durable: false });
  return startSupervisor(new URL("supervisor.js", import.meta.url), folder, orders, onStarted);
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
    const record = readChecked(path, RecordNote) ?? damagedRecord(path);
    return record && new StoredTerminal(folder, record);
  }

  get end(): TerminalEnd | undefined {
    return readChecked(join(this.folder, TerminalFile.end), EndNote);
  }

  get status(): Terminal["status"] {
    const isHosted = isRunning(this.record.host);
    return this.end ? "exited" : isHosted ? "running" : "unknown";
  }

  describe(caller: Caller): Terminal {
    const { title, kind, cwd, createdAt, owner, ownerName } = this.record;
    const { status } = this;
    const facts = {
      title,
      kind,
      cwd,
      status,
      exitCode: this.end?.exitCode ?? null,
      createdAt: new Date(createdAt).toISOString(),
    };
    return { id: this.id, ...facts, ...this.#size(), openedBy: ownerName, isYours: owner === caller.owner };
  }

  async ask<Answer>(type: number, message: unknown, signal: AbortSignal): Promise<Answer> {
    const socket = await this.#connect();
    const withdraw = onAbort(signal, () => socket.destroy());
    return new Promise<Answer>((resolve, reject) => {
      const decoder = new FrameDecoder(
        (kind, payload) =>
          kind === SupervisorFrame.reply
            ? resolve(parseMessage(payload) as Answer)
            : reject(MeshError.fromDetail(parseMessage(payload))),
        8 * 1024 * 1024,
      );
      socket.on("data", (chunk: Buffer) => decoder.push(chunk));
      socket
        .on("close", () => reject(signal.aborted ? MeshError.from(signal.reason) : closed()))
        .write(messageFrame(type, message));
    }).finally(() => {
      withdraw();
      socket.destroy();
    });
  }

  /** Joins a viewer's stream to the host. Only a viewer's frames pass, and its first is checked here. */
  async attach(accept: () => Duplex, caller: Caller): Promise<void> {
    const host = await this.#connect();
    onAbort(caller.signal, () => host.destroy());
    const stream = accept();
    caller.begin({});
    const decoder = new FrameDecoder((type, payload) => {
      if (type === TerminalFrame.attach) host.write(messageFrame(type, parseInput(Attach, parseMessage(payload))));
      else if (type < SupervisorFrame.read && !host.write(Buffer.concat([frameHeader(type, payload.length), payload])))
        stream.pause();
    }, 4096);
    stream.on("data", (chunk: Buffer) => {
      try {
        decoder.push(chunk);
      } catch {
        stream.destroy();
      }
    });
    stream.on("end", () => stream.end(() => stream.destroy()));
    host.on("drain", () => stream.resume()).pipe(stream, { end: false });
    // A viewer that is cut off with no exit frame attaches again, and is then told why.
    host.on("close", () => stream.end(() => stream.destroy()));
  }

  async close(): Promise<void> {
    const leader = readChecked(join(this.folder, TerminalFile.process), ProcessNote);
    if (this.status !== "exited") await endTree({ leader }, "SIGHUP", CLOSE_GRACE_MS);
    // Its viewers should hear of the exit first.
    await pollUntil(() => this.status !== "running", CLOSE_GRACE_MS);
    const { host } = StoredTerminal.open(this.folder)?.record ?? this.record;
    if (host && isRunning(host)) process.kill(host.pid, "SIGKILL");
    await pollUntil(() => !isRunning(host), CLOSE_GRACE_MS);
    rmSync(this.folder, { recursive: true, force: true, maxRetries: 3 });
  }

  #size(): TerminalSize {
    return readChecked(join(this.folder, TerminalFile.size), TerminalSize) ?? DEFAULT_SIZE;
  }

  async #connect(): Promise<Socket> {
    if (!this.record.host) {
      throw new MeshError("state_damaged", `The terminal's ${TerminalFile.record} is damaged.`, {
        suggestion: `Close it: mesh terminal close ${this.id}`,
      });
    }
    await reviving.get(this.folder)?.catch(ignore);
    const socket =
      isRunning(StoredTerminal.open(this.folder)?.record.host) && (await this.#dial().catch(throwIfShortage));
    if (socket) return socket;
    if (!this.end) {
      throw new MeshError(
        "terminal_ended",
        "The terminal vanished, in a reboot or because its host was killed. Its exit code is unknown.",
      );
    }
    const orders = { socket: this.record.socket, size: this.#size() };
    const revival =
      reviving.get(this.folder) ??
      startHost(this.folder, orders, this.record).finally(() => reviving.delete(this.folder));
    reviving.set(this.folder, revival);
    await revival;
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

function closed(): MeshError {
  return new MeshError("terminal_ended", "The terminal was closed.");
}
