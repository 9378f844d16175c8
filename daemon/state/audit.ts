import { AsyncLocalStorage } from "node:async_hooks";
import { EventEmitter } from "node:events";
import { open } from "node:fs/promises";
import { join } from "node:path";
import type { ClientName } from "../base/client-name.js";
import { tryParseJson } from "../base/errors.js";
import { AuditEntry } from "./audit-entry.js";
import { AuditQuota, QUOTAS, type PeerGroup } from "./audit-quota.js";
import { subfolder } from "./folder.js";
import { RotatingFile } from "./rotating-file.js";

const FILE_BYTES = 8 * 1024 * 1024;
const OLDER_FILES = 4;
const OLDER_OUTGOING_FILES = 2;
const MAX_TEXT = 4096;
const MAX_OVERFLOW_TEXT = 256;
/** How often the trail gets a count of what went to the overflow files, and for how many peers by name. */
const COUNTS = { everyMs: 3_600_000, peers: 24 };

export interface Actor {
  id: string;
  name: string;
  client?: ClientName;
}

export type Detail = Record<string, unknown>;

/**
 * Who did what on this machine, one JSON object a line. What a peer does beyond its quota goes to an overflow file,
 * so that a flood cannot push older entries out of the trail.
 */
export class Audit extends EventEmitter<{ entry: [AuditEntry]; outgoing: [AuditEntry] }> {
  readonly #file: RotatingFile;
  readonly #outgoing: RotatingFile;
  readonly #overflow: Record<PeerGroup, RotatingFile>;
  readonly #quota = new AuditQuota();
  /** Overflow entries that the trail has no count of yet, by peer and action. */
  readonly #uncounted = new Map<string, { actor: Actor; actions: Record<string, number> }>();
  readonly #countsTimer: NodeJS.Timeout;
  readonly #context = new AsyncLocalStorage<{ client?: ClientName }>();
  #contextsInUse = 0;

  constructor(
    home: string,
    private readonly self: Actor,
  ) {
    super();
    this.setMaxListeners(0);
    const fileOf = (file: string, bytes: number, olderFiles: number): RotatingFile =>
      new RotatingFile(join(home, "logs", file), bytes, olderFiles, {
        prepare: () => subfolder(home, "logs"),
        lossNotice: () => {
          const entry = makeEntry(self, "audit.lost", "failed", { file, reason: "deleted, moved or emptied" });
          this.emit("entry", entry);
          return lineOf(entry);
        },
      });
    const overflow = (group: PeerGroup): RotatingFile =>
      fileOf(`audit-overflow-${group}.jsonl`, QUOTAS[group].overflowFile, 1);
    this.#file = fileOf("audit.jsonl", FILE_BYTES, OLDER_FILES);
    this.#outgoing = fileOf("audit-outgoing.jsonl", FILE_BYTES, OLDER_OUTGOING_FILES);
    this.#overflow = { members: overflow("members"), guests: overflow("guests"), strangers: overflow("strangers") };
    this.#countsTimer = setInterval(() => this.recordCounts(), COUNTS.everyMs).unref();
  }

  stop(): void {
    clearInterval(this.#countsTimer);
    this.recordCounts();
  }

  get warning(): string | undefined {
    const file = [...this.#files(), this.#outgoing].find(({ failure }) => failure);
    return file && `The audit trail ${file.path} is not being written: ${file.failure}.`;
  }

  /**
   * Names `client` in this machine's own entries that `work` causes. A change of trust is recorded far from its
   * request, by whatever watches the roster.
   */
  async onBehalfOf<Result>(client: ClientName, work: () => Result): Promise<Result> {
    const context: { client?: ClientName } = { client };
    this.#contextsInUse++;
    try {
      return await this.#context.run(context, work);
    } finally {
      // A link or a timer that the work started inherits the context, and outlasts the request.
      context.client = undefined;
      // Tracking slows every promise in the process.
      if (--this.#contextsInUse === 0) this.#context.disable();
    }
  }

  /** Within `onBehalfOf`, the client that it names. */
  get client(): ClientName | undefined {
    return this.#context.getStore()?.client;
  }

  /** For this machine's own requests and for changes of trust, which no quota limits. */
  record(actor: Actor, action: string, outcome: string, detail: Detail = {}, request?: string): void {
    const entry = makeEntry(actor, action, outcome, detail, request);
    if (actor.id === this.self.id) entry.client ??= this.client;
    this.#file.write(lineOf(entry));
    this.emit("entry", entry);
  }

  recordPeer(group: PeerGroup, actor: Actor, action: string, outcome: string, detail: Detail, request?: string): void {
    const entry = makeEntry(actor, action, outcome, detail, request);
    const line = lineOf(entry);
    if (this.#quota.take(group, actor.id, Buffer.byteLength(line))) this.#file.write(line);
    else {
      entry.detail = { ...mapTexts(entry.detail, (text) => shorten(text, MAX_OVERFLOW_TEXT)), overflow: true };
      this.#overflow[group].write(lineOf(entry));
      this.#count(group, actor, action);
    }
    this.emit("entry", entry);
  }

  /** What this machine asked of another is kept apart, so that it pushes out nothing that was done here. */
  recordOutgoing(actor: Actor, target: Actor, action: string, outcome: string, detail: Detail): void {
    const entry = { ...makeEntry(actor, action, outcome, detail), on: target.name, onId: target.id };
    this.#outgoing.write(lineOf(entry));
    this.emit("outgoing", entry);
  }

  outgoingEntries(): AsyncGenerator<AuditEntry> {
    return readEntries(this.#outgoing.paths());
  }

  /** Notes in the trail how much each peer has sent to the overflow files since the last call. */
  recordCounts(): void {
    for (const [key, { actor, actions }] of this.#uncounted)
      this.record(actor, "audit.overflow", "ok", { group: key === actor.id ? undefined : key, ...actions });
    this.#uncounted.clear();
  }

  /** Oldest first, the overflow included. */
  async *entries(): AsyncGenerator<AuditEntry> {
    const sources = this.#files().map((file) => readEntries(file.paths()));
    try {
      const heads = await Promise.all(sources.map(async (source) => ({ source, entry: (await source.next()).value })));
      for (;;) {
        const oldest = heads.reduce((a, b) => (b.entry && (!a.entry || b.entry.time < a.entry.time) ? b : a));
        if (!oldest.entry) return;
        yield oldest.entry;
        oldest.entry = (await oldest.source.next()).value;
      }
    } finally {
      await Promise.all(sources.map((source) => source.return(undefined)));
    }
  }

  #files(): RotatingFile[] {
    return [this.#file, ...Object.values(this.#overflow)];
  }

  #count(group: PeerGroup, { id, name }: Actor, action: string): void {
    const isByName = group !== "strangers" && (this.#uncounted.has(id) || this.#uncounted.size < COUNTS.peers);
    const key = isByName ? id : group;
    const counts = this.#uncounted.get(key) ?? { actor: isByName ? { id, name } : this.self, actions: {} };
    counts.actions[action] = (counts.actions[action] ?? 0) + 1;
    this.#uncounted.set(key, counts);
  }
}

function makeEntry(actor: Actor, action: string, outcome: string, detail: Detail, request?: string): AuditEntry {
  const time = new Date().toISOString();
  const { id: machineId, name: machine, client } = actor;
  return { time, machineId, machine, client, action, outcome, request, detail: mapTexts(detail, redact) };
}

function mapTexts(detail: Detail, change: (text: string) => string): Detail {
  return Object.fromEntries(
    Object.entries(detail).map(([key, value]) => [key, typeof value === "string" ? change(value) : value]),
  );
}

function lineOf(entry: AuditEntry): string {
  return `${JSON.stringify(entry)}\n`;
}

/** Skips lines that a crash left incomplete. */
async function* readEntries(paths: string[]): AsyncGenerator<AuditEntry, undefined> {
  const opened = await Promise.all(paths.map((path) => open(path).catch(() => undefined)));
  const files = opened.filter((file) => file !== undefined);
  try {
    for (const file of files) {
      for await (const line of file.readLines({ autoClose: false })) {
        const entry = AuditEntry.safeParse(tryParseJson(line)).data;
        if (entry) yield entry;
      }
    }
  } finally {
    await Promise.all(files.map((file) => file.close()));
  }
}

/** Excludes shell metacharacters, so that a command cannot be hidden from the trail by making it look like a secret. */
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

function redact(text: string): string {
  const masked = SECRETS.reduce((result, pattern) => result.replace(pattern, "$1[hidden]"), text);
  return shorten(masked, MAX_TEXT);
}

function shorten(text: string, maxLength: number): string {
  if (text.length <= maxLength) return text;
  return `${text.slice(0, maxLength / 2)}[… ${text.length - maxLength} characters left out …]${text.slice(-maxLength / 2)}`;
}
