import { readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { errnoOf, MeshError, messageOf } from "../../../base/errors.js";
import { readNote } from "../../../state/notes.js";
import { HelperId } from "../api.js";
import { AGENT_LIMITS } from "../limits.js";
import { AgentFolder, makeFolder, unavailable } from "./folder.js";
import { HelperRecord, RECORD_FILE, StoredHelper } from "./stored-helper.js";

export function interruption(why: string): Parameters<StoredHelper["stop"]> {
  return ["interrupted", why, { status: "interrupted", error: new MeshError("turn_interrupted", why) }];
}

/** Every helper's record. Only those that are live, or that the disk refused, are kept in memory. */
export class Store {
  readonly #held = new Map<string, StoredHelper>();

  constructor(private readonly home: string) {}

  create(record: HelperRecord): StoredHelper {
    return new StoredHelper(makeFolder(this.home, join(AgentFolder.helpers, record.sessionId)), record);
  }

  hold(helper: StoredHelper): void {
    this.#held.set(helper.id, helper);
  }

  release(helper: StoredHelper): void {
    if (!helper.isUnsaved) this.#held.delete(helper.id);
  }

  get(id: string): StoredHelper | undefined {
    const held = this.#held.get(id);
    if (held || !HelperId.safeParse(id).success) return held;
    const folder = join(this.home, AgentFolder.helpers, id);
    const { data: record } = HelperRecord.safeParse(readNote(join(folder, RECORD_FILE)));
    const helper = record && new StoredHelper(folder, record);
    // On record as live, and not held: the daemon that ran it was killed.
    if (helper?.isLive) {
      this.hold(helper);
      helper.stop(...interruption("The mesh daemon ended without warning."));
      this.release(helper);
    }
    return helper;
  }

  /** Newest first. */
  all(): StoredHelper[] {
    const helpers = this.#ids().flatMap((id) => this.get(id) ?? []);
    return helpers.sort((a, b) => b.record.createdAt.localeCompare(a.record.createdAt));
  }

  delete(helper: StoredHelper): void {
    try {
      rmSync(helper.folder, { recursive: true, force: true });
    } catch (error) {
      throw new MeshError("persist_failed", `Could not delete the record of ${helper.id}: ${messageOf(error)}.`);
    }
    this.#held.delete(helper.id);
  }

  /** Reads no record while no owner can be over the cap. Age is left to the hourly tidying. */
  forgetSurplus(): void {
    if (this.#ids().length > AGENT_LIMITS.keptPerOwner) this.forgetOld();
  }

  forgetOld(): void {
    const stopped = this.all().filter((helper) => !helper.isLive);
    const counts = new Map<string, number>();
    for (const helper of stopped.sort((a, b) => b.record.lastActiveAt.localeCompare(a.record.lastActiveAt))) {
      const { owner, lastActiveAt } = helper.record;
      const count = (counts.get(owner) ?? 0) + 1;
      counts.set(owner, count);
      const isOld = Date.now() - Date.parse(lastActiveAt) > AGENT_LIMITS.keptDays * 86_400_000;
      if (isOld || count > AGENT_LIMITS.keptPerOwner) this.delete(helper);
    }
  }

  #ids(): string[] {
    let names: string[] = [];
    try {
      names = readdirSync(join(this.home, AgentFolder.helpers));
    } catch (error) {
      if (errnoOf(error) !== "ENOENT") throw unavailable(error);
    }
    return [...new Set([...names, ...this.#held.keys()])];
  }
}
