import { join } from "node:path";
import { z } from "zod";
import { MAX_ADDRESSES } from "../../certs/addresses.js";
import type { MachineId } from "../../certs/identity.js";
import { messageOf } from "../base/errors.js";
import type { Log } from "../base/log.js";
import { MachineIdText } from "../base/schemas.js";
import { requireLock } from "./lock.js";
import { Addresses, Profile, System } from "./peer-facts.js";
import { readJson } from "./read.js";
import { replaceJson } from "./replace.js";

const Entry = Addresses.extend({
  profile: Profile.optional(),
  lastSeenAt: z.number().optional(),
  measured: z.object({ system: System, at: z.number() }).optional(),
});
const Book = z.object({
  port: z.int().min(1).max(65535).optional(),
  peers: z.record(MachineIdText, Entry),
  /** Kept after a machine's removal, so that no worker can take over its hostname. */
  pastHostnames: z.record(MachineIdText, z.array(z.string())).default({}),
});

export type BookEntry = z.infer<typeof Entry>;

/** The last-seen time changes with every heartbeat, so it is saved less often than other changes. */
const LAST_SEEN_SAVE_MS = 60_000;
const CHANGE_SAVE_MS = 200;
const MAX_PAST_HOSTNAMES = 8;

/** `peers.json`: this machine's port, and where and when each peer was last seen. Hints only, never proof. */
export class AddressBook {
  readonly warning: string | undefined;
  readonly #path: string;
  readonly #book: z.infer<typeof Book> = { peers: {}, pastHostnames: {} };
  #timer: NodeJS.Timeout | undefined;
  #dueAt = Infinity;

  constructor(
    private readonly home: string,
    private readonly log: Log,
  ) {
    this.#path = join(home, "peers.json");
    try {
      this.#book = readJson(this.#path, Book) ?? this.#book;
    } catch {
      this.warning = `${this.#path} was damaged. It held only addresses, which are learnt again as machines connect.`;
    }
  }

  get port(): number | undefined {
    return this.#book.port;
  }

  setPort(port: number): void {
    if (this.#book.port === port) return;
    this.#book.port = port;
    this.save();
  }

  get(id: MachineId): BookEntry {
    return this.#book.peers[id] ?? { addresses: [], relayUrl: null };
  }

  update(id: MachineId, change: Partial<BookEntry>): void {
    const before = this.get(id);
    const after = { ...before, ...change };
    if (after.profile?.hostname !== before.profile?.hostname) this.#rememberHostname(id);
    after.addresses = [...new Set(after.addresses)].slice(0, MAX_ADDRESSES);
    this.#book.peers[id] = after;
    if (JSON.stringify(before) !== JSON.stringify(after)) this.#saveWithin(CHANGE_SAVE_MS);
  }

  markSeen(id: MachineId, at: number): void {
    this.#book.peers[id] = { ...this.get(id), lastSeenAt: at };
    this.#saveWithin(LAST_SEEN_SAVE_MS);
  }

  pastHostnames(id: MachineId): string[] {
    return this.#book.pastHostnames[id] ?? [];
  }

  keepOnly(isWanted: (id: MachineId) => boolean, wasInFleet: (id: MachineId) => boolean): void {
    const { peers, pastHostnames } = this.#book;
    for (const id of Object.keys(peers).filter((key) => !isWanted(key))) {
      this.#rememberHostname(id);
      delete peers[id];
      this.#saveWithin(CHANGE_SAVE_MS);
    }
    for (const id of Object.keys(pastHostnames)) if (!wasInFleet(id)) delete pastHostnames[id];
  }

  save(): void {
    clearTimeout(this.#timer);
    this.#dueAt = Infinity;
    try {
      requireLock(this.home);
      replaceJson(this.#path, this.#book);
    } catch (error) {
      this.log.warn(messageOf(error));
    }
  }

  #rememberHostname(id: MachineId): void {
    const hostname = this.get(id).profile?.hostname;
    if (!hostname) return;
    this.#book.pastHostnames[id] = [...new Set([...this.pastHostnames(id), hostname])].slice(-MAX_PAST_HOSTNAMES);
  }

  #saveWithin(ms: number): void {
    if (this.#dueAt <= performance.now() + ms) return;
    clearTimeout(this.#timer);
    this.#dueAt = performance.now() + ms;
    this.#timer = setTimeout(() => this.save(), ms).unref();
  }
}
