import { EventEmitter } from "node:events";
import { open, type FileHandle } from "node:fs/promises";
import { join } from "node:path";
import { AuditEntry } from "../api/routes/audit.js";
import { subfolder } from "./folder.js";
import { RotatingFile } from "./rotating-file.js";

const FILE_BYTES = 8 * 1024 * 1024;
const OLDER_FILES = 4;
const MAX_TEXT = 4096;

export interface Actor {
  id: string;
  name: string;
}

export type Detail = Record<string, unknown>;

/** Who did what on this machine, one JSON object a line. */
export class Audit extends EventEmitter<{ entry: [AuditEntry] }> {
  readonly #file: RotatingFile;

  constructor(home: string) {
    super();
    this.setMaxListeners(0);
    this.#file = new RotatingFile(join(subfolder(home, "logs"), "audit.jsonl"), FILE_BYTES, OLDER_FILES);
  }

  get warning(): string | undefined {
    return this.#file.failure && `The audit trail ${this.#file.path} is not being written: ${this.#file.failure}.`;
  }

  record(actor: Actor, action: string, outcome: string, detail: Detail = {}, request?: string): void {
    const cleaned = Object.entries(detail).map(([key, value]) => [
      key,
      typeof value === "string" ? clean(value) : value,
    ]);
    const entry = {
      time: new Date().toISOString(),
      machineId: actor.id,
      machine: actor.name,
      action,
      outcome,
      request,
      detail: Object.fromEntries(cleaned) as Detail,
    };
    this.#file.write(`${JSON.stringify(entry)}\n`);
    this.emit("entry", entry);
  }

  /** Oldest first. Lines torn by a crash are passed over. */
  async *entries(): AsyncGenerator<AuditEntry> {
    const opened = await Promise.all(this.#file.paths().map((path) => open(path).catch(() => undefined)));
    const files = opened.filter((file): file is FileHandle => file !== undefined);
    try {
      for (const file of files) {
        for await (const line of file.readLines({ autoClose: false })) {
          const entry = parseLine(line);
          if (entry) yield entry;
        }
      }
    } finally {
      await Promise.all(files.map((file) => file.close()));
    }
  }
}

function parseLine(line: string): AuditEntry | undefined {
  try {
    return AuditEntry.parse(JSON.parse(line));
  } catch {
    return undefined;
  }
}

/** A value never takes in a character that a shell acts on, so a command cannot be hidden by dressing it as a secret. */
const VALUE = String.raw`[\w%.~+/=@:!*^-]+`;
const SECRETS = [
  new RegExp(
    String.raw`((?:token|secret|passw(?:or)?d|api[_-]?key|access[_-]?key)\w{0,32}(?:=|: ?)['"]?)${VALUE}`,
    "gi",
  ),
  new RegExp(
    String.raw`(--(?:token|secret|password|api-key) ['"]?|authorization: ?(?:bearer|basic|token) )${VALUE}`,
    "gi",
  ),
  /(:\/\/[^\s:/@]{1,128}:)[\w%.~!*+=-]+(?=@)/g,
  /(mesh1-)\w{20,}/gi,
];

function clean(text: string): string {
  const half = MAX_TEXT / 2;
  const masked = SECRETS.reduce((result, pattern) => result.replace(pattern, "$1[hidden]"), text);
  if (masked.length <= MAX_TEXT) return masked;
  return `${masked.slice(0, half)}[… ${masked.length - MAX_TEXT} characters left out …]${masked.slice(-half)}`;
}
