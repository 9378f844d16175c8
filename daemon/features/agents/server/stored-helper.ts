/** One helper as its folder shows it, whether or not its provider is running. */
import { EventEmitter } from "node:events";
import { join } from "node:path";
import { z } from "zod";
import type { MeshError } from "../../../base/errors.js";
import { attempt } from "../../../state/notes.js";
import { replaceJson } from "../../../state/replace.js";
import { Helper, HelperSummary, Turn, type Usage } from "../api.js";
import { isLiveState } from "../limits.js";
import { EventLog, type NewEvent } from "./event-log.js";

export const RECORD_FILE = "helper.json";
const FAILURES_KEPT = 10;

/** Later releases read these, so it may only gain optional fields. */
export const HelperRecord = Helper.omit({ turn: true, lastSequence: true }).extend({
  /** Of an orphan, the last owner. */
  owner: z.string(),
  /** The provider has a conversation to resume. Until the first prompt, some keep nothing. */
  hasHistory: z.boolean(),
  turns: z.array(Turn),
});
export type HelperRecord = z.infer<typeof HelperRecord>;

export interface TurnEnd {
  status: Turn["status"];
  stopReason?: string;
  error?: MeshError;
  usage?: Usage | null;
}

export class StoredHelper extends EventEmitter<{ changed: [] }> {
  readonly id: string;
  readonly events: EventLog;
  /** The disk refused the latest record. */
  isUnsaved = false;

  constructor(
    readonly folder: string,
    public record: HelperRecord,
  ) {
    super();
    this.setMaxListeners(0);
    this.id = record.sessionId;
    this.events = new EventLog(folder);
  }

  get isLive(): boolean {
    return isLiveState(this.record.state);
  }

  get runningTurn(): Turn | undefined {
    const turn = this.record.turns.at(-1);
    return turn?.status === "running" ? turn : undefined;
  }

  summary(): HelperSummary {
    return HelperSummary.parse(this.record);
  }

  describe(): Helper {
    return Helper.parse({ ...this.record, turn: this.record.turns.at(-1) ?? null, lastSequence: this.events.last });
  }

  save(): void {
    this.isUnsaved = true;
    try {
      replaceJson(join(this.folder, RECORD_FILE), this.record);
      this.isUnsaved = false;
    } finally {
      this.emit("changed");
    }
  }

  /** Makes the change only if it can be saved. */
  update(change: Partial<HelperRecord>): void {
    const before = this.record;
    this.record = { ...before, ...change, lastActiveAt: new Date().toISOString() };
    try {
      this.save();
    } catch (error) {
      this.record = before;
      throw error;
    }
  }

  append(event: NewEvent): number {
    const bytes = this.events.append(event);
    this.emit("changed");
    return bytes;
  }

  noteFailure(error: MeshError): void {
    const failure = { ...error.toJSON(), time: new Date().toISOString(), turnId: this.runningTurn?.turnId ?? null };
    this.record.failures = [...this.record.failures, failure].slice(-FAILURES_KEPT);
  }

  /** This and `stop` never throw: on a full disk the end is still known, from memory. */
  endTurn({ status, stopReason, error, usage = null }: TurnEnd): void {
    const { record, runningTurn: turn } = this;
    if (!turn) return;
    const { turnId } = turn;
    if (error) this.noteFailure(error);
    const endedAt = new Date().toISOString();
    Object.assign(turn, { status, stopReason: stopReason ?? null, error: error?.toJSON() ?? null, usage, endedAt });
    for (const call of record.toolCalls) if (call.outcome === "running") call.outcome = "unknown";
    if (usage) record.usage = addUsage(usage, record.usage);
    record.state = "idle";
    record.lastActiveAt = endedAt;
    if (usage) attempt(() => this.append({ kind: "stats", turnId, usage, context: record.context ?? undefined }));
    attempt(() => this.append({ kind: "end", turnId, status, stopReason, error: error?.toJSON() }));
    attempt(() => this.save());
  }

  stop(state: "closed" | "failed" | "interrupted", why: string, turnEnd: TurnEnd): void {
    if (!this.runningTurn && state === "failed" && turnEnd.error) this.noteFailure(turnEnd.error);
    this.endTurn(turnEnd);
    this.record.state = state;
    this.record.lastActiveAt = new Date().toISOString();
    attempt(() => this.append({ kind: "state", turnId: null, status: state, text: why }));
    attempt(() => this.save());
  }
}

function addUsage(a: Usage, b: Usage | null): Usage {
  return {
    inputTokens: a.inputTokens + (b?.inputTokens ?? 0),
    outputTokens: a.outputTokens + (b?.outputTokens ?? 0),
    cachedTokens: a.cachedTokens + (b?.cachedTokens ?? 0),
    totalTokens: a.totalTokens + (b?.totalTokens ?? 0),
  };
}
