import { randomUUID } from "node:crypto";
import { readdirSync, rmSync, statSync } from "node:fs";
import { basename, delimiter, isAbsolute, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { errnoOf, MeshError } from "../../../base/errors.js";
import { isProgram } from "../../../platform/find-program.js";
import type { Launch } from "../../../platform/launch.js";
import type { Launcher } from "../../../platform/launcher.js";
import { isShortage } from "../../../platform/processes.js";
import { canSee, type Caller, type Named } from "../../../rpc/caller.js";
import { subfolder } from "../../../state/folder.js";
import { attempt } from "../../../state/notes.js";
import { createRecordFolder } from "../../../state/records.js";
import { replaceJson } from "../../../state/replace.js";
import { Terminal, type OpenTerminal } from "../api.js";
import { newTerminalId, TerminalFile } from "./folder.js";
import { throwIfShortage } from "./read.js";
import { DEFAULT_SIZE, superviseTerminal, StoredTerminal } from "./terminal.js";
import { Transcripts } from "./transcripts.js";

const MAX_TERMINALS = 64;
/** Finished terminals are kept this long, and no more than this many. */
const FINISHED = { keepMs: 86_400_000, most: 64 };
const CLOSE_RETRY_MS = 1000;
/** macOS's limit on a socket's path. */
const MAX_SOCKET_PATH = 103;

export class Terminals {
  readonly transcripts: Transcripts;
  readonly #folder: string;

  constructor(
    home: string,
    private readonly launcher: Launcher,
    self: Named,
  ) {
    this.#folder = subfolder(home, "terminals");
    this.transcripts = new Transcripts(home, self, (id) => StoredTerminal.open(join(this.#folder, id)));
  }

  /** `machineId` goes into the terminal's id. */
  async open(request: OpenTerminal, caller: Caller, machineId: string): Promise<Terminal> {
    const { kind = "agent", cols = DEFAULT_SIZE.cols, rows = DEFAULT_SIZE.rows } = request;
    const id = newTerminalId(machineId);
    caller.note({ terminal: id });
    const launch = await this.launcher.prepare({ ...request, env: { TERM: "xterm-256color", ...request.env } }, caller);
    await requireProgram(launch, caller);
    this.forgetOld();
    if (this.#all().filter(({ status }) => status === "running").length >= MAX_TERMINALS) {
      throw new MeshError("cap_reached", `${MAX_TERMINALS} terminals are already open on that machine.`, {
        suggestion: "Close some: mesh terminal ls and mesh terminal close ID, or terminal_close.",
      });
    }

    const folder = join(this.#folder, id);
    const socket = process.platform === "win32" ? `\\\\.\\pipe\\mesh-${randomUUID()}` : "socket";
    if (process.platform === "darwin" && Buffer.byteLength(join(folder, socket)) > MAX_SOCKET_PATH) {
      throw new MeshError("spawn_failed", "The state folder's path is too long for a socket.", {
        suggestion: "Use a shorter MESH_HOME.",
      });
    }
    const program = request.command?.match(/\S{1,200}/)?.[0] ?? basename(request.shell ?? this.launcher.login.shell);
    const title = request.title ?? request.name ?? program;
    const { owner, name: ownerName } = caller;
    const naming = { name: request.name, isGuest: caller.isTemporary };
    const record = { ...naming, title, kind, cwd: launch.cwd, owner, ownerName, createdAt: Date.now(), socket };
    const size = { cols, rows };
    const start = (transcript?: string): Promise<void> =>
      createRecordFolder(folder, "The terminal was not opened", () => {
        replaceJson(join(folder, TerminalFile.size), size, { durable: false });
        return superviseTerminal(folder, { socket, size, launch, awaitViewer: kind === "person", transcript }, record);
      });
    await (kind === "agent" || caller.isTemporary ? this.transcripts.during(id, caller, cols, start) : start());
    return this.find(id, caller).describe(caller);
  }

  list(caller: Caller): Terminal[] {
    return this.#all().flatMap((terminal) => (canSee(caller, terminal.record.owner) ? terminal.describe(caller) : []));
  }

  find(id: string, caller: Caller): StoredTerminal {
    caller.note({ terminal: id });
    const terminal = StoredTerminal.open(join(this.#folder, id));
    if (terminal && canSee(caller, terminal.record.owner)) return terminal;
    throw new MeshError("not_found", `There is no terminal ${id}: it was closed, or ended over a day ago.`, {
      suggestion: "List the terminals with mesh terminal ls, or terminal_list.",
    });
  }

  async close(id: string, caller: Caller): Promise<void> {
    const terminal = this.find(id, caller);
    this.transcripts.mention(id, caller);
    await this.#close(terminal);
  }

  /** Returns how many it closed. It retries through a lack of descriptors, which the revoked peer may have caused. */
  async closeUnless(mayKeep: (owner: string) => boolean): Promise<number> {
    for (;;) {
      try {
        const revoked = this.#all().filter(({ record }) => !mayKeep(record.owner));
        await Promise.all(revoked.map((terminal) => this.#close(terminal)));
        return revoked.length;
      } catch (error) {
        if (!isShortage(error) && !MeshError.from(error).is("cap_reached")) throw error;
        await sleep(CLOSE_RETRY_MS, undefined, { ref: false });
      }
    }
  }

  forgetOld(): void {
    attempt(() => this.transcripts.forgetOld());
    const finished = this.#all().filter(({ status }) => status !== "running");
    for (const [age, terminal] of finished.entries()) {
      const endedAt = terminal.end?.endedAt ?? statSync(terminal.folder).mtimeMs;
      if (age >= FINISHED.most || Date.now() - endedAt > FINISHED.keepMs)
        attempt(() => rmSync(terminal.folder, { recursive: true, force: true }));
    }
  }

  /** Its transcript gets the exit code while there is one, and otherwise the time of the close. */
  async #close(terminal: StoredTerminal): Promise<void> {
    attempt(() => this.transcripts.forgetOld());
    await terminal.close();
    attempt(() => this.transcripts.forgetOld());
  }

  /** Newest first. */
  #all(): StoredTerminal[] {
    const terminals = this.#ids().flatMap((name) => StoredTerminal.open(join(this.#folder, name)) ?? []);
    return terminals.sort((a, b) => b.record.createdAt - a.record.createdAt);
  }

  #ids(): string[] {
    try {
      return readdirSync(this.#folder).filter((name) => Terminal.shape.id.safeParse(name).success);
    } catch (error) {
      throwIfShortage(error);
      if (errnoOf(error) === "ENOENT") return [];
      throw error;
    }
  }
}

/** On Unix a missing program would otherwise give a terminal that opens and at once exits 1. */
async function requireProgram({ program, cwd, env }: Launch, caller: Caller): Promise<void> {
  if (process.platform === "win32") return;
  const folders = program.includes("/") ? [cwd] : (env.PATH ?? "").split(delimiter);
  for (const folder of folders) {
    const path = isAbsolute(program) ? program : `${resolve(cwd, folder)}/${program}`;
    if (await isProgram(path, caller)) return;
  }
  throw new MeshError("invalid_argument", `There is no program ${program} on that machine.`, {
    suggestion: "Give a shell's name or path, with no arguments, or leave it out for the user's own.",
  });
}
