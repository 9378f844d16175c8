import { join } from "node:path";
import { z } from "zod";
import { MAX_ADDRESSES } from "../../certs/addresses.js";
import type { MachineId } from "../../certs/identity.js";
import { messageOf } from "../api/errors.js";
import { Profile, Whereabouts } from "../api/routes/peer.js";
import { MachineIdText } from "../api/routes/spec.js";
import { System } from "../api/routes/system.js";
import type { Log } from "./log.js";
import { readJson } from "./read.js";
import { replaceJson } from "./replace.js";

const Entry = Whereabouts.extend({
  profile: Profile.optional(),
  lastSeenAt: z.number().optional(),
  measured: z.object({ system: System, at: z.number() }).optional(),
});
const Book = z.object({ port: z.int().min(1).max(65535).optional(), peers: z.record(MachineIdText, Entry) });

export type BookEntry = z.infer<typeof Entry>;

/** Sightings come with every heartbeat, and are worth a write only now and then. */
const SIGHTING_SAVE_MS = 60_000;
const CHANGE_SAVE_MS = 200;

/** `peers.json`: this machine's port, and where and when each peer was last seen. Hints only, never proof. */
export class AddressBook {
  readonly warning: string | undefined;
  readonly #path: string;
  readonly #book: z.infer<typeof Book> = { peers: {} };
  #timer: NodeJS.Timeout | undefined;
  #dueAt = Infinity;

  constructor(
    home: string,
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

  keepPort(port: number): void {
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
    after.addresses = [...new Set(after.addresses)].slice(0, MAX_ADDRESSES);
    this.#book.peers[id] = after;
    if (JSON.stringify(before) !== JSON.stringify(after)) this.#saveWithin(CHANGE_SAVE_MS);
  }

  sighted(id: MachineId, at: number): void {
    this.#book.peers[id] = { ...this.get(id), lastSeenAt: at };
    this.#saveWithin(SIGHTING_SAVE_MS);
  }

  keepOnly(isWanted: (id: MachineId) => boolean): void {
    for (const id of Object.keys(this.#book.peers)) if (!isWanted(id)) delete this.#book.peers[id];
  }

  save(): void {
    clearTimeout(this.#timer);
    this.#dueAt = Infinity;
    try {
      replaceJson(this.#path, this.#book);
    } catch (error) {
      this.log.warn(messageOf(error));
    }
  }

  #saveWithin(ms: number): void {
    if (this.#dueAt <= performance.now() + ms) return;
    clearTimeout(this.#timer);
    this.#dueAt = performance.now() + ms;
    this.#timer = setTimeout(() => this.save(), ms).unref();
  }
}
