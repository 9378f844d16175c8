/** Converts what a provider reports into stored events. A tool's input and output are never looked at. */
import type { ContentChunk, SessionUpdate, ToolCallUpdate } from "@agentclientprotocol/sdk/unstable";
import { createHash } from "node:crypto";
import { MeshError } from "../../../base/errors.js";
import { formatBytes } from "../../../base/text.js";
import { toWholeCharacter } from "../../../base/utf8.js";
import type { ToolCall } from "../api.js";
import { AGENT_LIMITS } from "../limits.js";
import type { NewEvent } from "./event-log.js";
import type { StoredHelper } from "./stored-helper.js";

/** Text arrives a word at a time. This long a wait makes an event a phrase, and still reads as live. */
const GATHER_MS = 200;
/** The record is synced to the disk, so it follows the events at a distance. */
const SAVE_MS = 1000;
const TOOL_CALLS_KEPT = 100;
const ANSWER_KEPT = 4096;

type TextKind = "prompt" | "message" | "thinking";

export class Transcript {
  #gathered: { kind: TextKind; text: string } | undefined;
  #gathering: NodeJS.Timeout | undefined;
  #saving: NodeJS.Timeout | undefined;
  #turnBytes = 0;
  #isMidAnswer = false;
  #messageId: string | null = null;
  /** A call's first title is often a placeholder, and its last update has none. */
  readonly #titles = new WeakMap<ToolCall, string>();

  /** `onFailure` hears of a flood or a full disk. */
  constructor(
    private readonly helper: StoredHelper,
    private readonly onFailure: (error: MeshError) => void,
  ) {}

  /** Throws if it cannot be stored. */
  addPrompt(text: string): void {
    this.flush();
    this.#turnBytes = 0;
    this.#isMidAnswer = false;
    this.#storeText("prompt", text);
  }

  add(update: SessionUpdate): void {
    this.#guard(() => {
      switch (update.sessionUpdate) {
        case "agent_message_chunk":
          return this.#addAnswer(update);
        case "agent_thought_chunk":
          if (this.helper.record.storeThinking && update.content.type === "text")
            this.#gather("thinking", update.content.text);
          return;
        case "tool_call":
        case "tool_call_update":
          return this.#addToolCall(
            update,
            update.status === "completed" || update.status === "failed" ? update.status : undefined,
          );
        case "usage_update": {
          const context = { usedTokens: update.used, sizeTokens: update.size };
          if (this.helper.record.context?.usedTokens === context.usedTokens) return;
          this.helper.record.context = context;
          return this.#store({ kind: "stats", context });
        }
      }
    });
  }

  addPermission(call: ToolCallUpdate, isAllowed: boolean): void {
    this.#guard(() => this.#addToolCall(call, isAllowed ? undefined : "denied"));
  }

  /** Stores what is gathered. Whoever calls this saves the record next. */
  flush(): void {
    clearTimeout(this.#saving);
    this.#saving = undefined;
    this.#guard(() => this.#storeGathered());
  }

  #addAnswer({ content, messageId }: ContentChunk): void {
    const turn = this.helper.runningTurn;
    const isAnother = this.#isMidAnswer && (messageId ?? null) !== this.#messageId;
    const text = (isAnother ? "\n" : "") + (content.type === "text" ? content.text : `[${content.type}]`);
    this.#messageId = messageId ?? null;
    if (turn && text !== "") {
      const whole = turn.text + (turn.text === "" || this.#isMidAnswer ? "" : "\n") + text;
      turn.textTruncated ||= whole.length > ANSWER_KEPT;
      // A copy, or the slice would keep a huge chunk alive.
      turn.text = whole.length > ANSWER_KEPT ? Buffer.from(whole.slice(-ANSWER_KEPT)).toString() : whole;
      this.#isMidAnswer = true;
    }
    this.#gather("message", text);
  }

  #addToolCall(update: ToolCallUpdate, outcome: ToolCall["outcome"] | undefined): void {
    const { record, runningTurn: turn } = this.helper;
    const turnId = turn?.turnId ?? null;
    const toolCallId =
      update.toolCallId.length <= 64 ? update.toolCallId : createHash("sha256").update(update.toolCallId).digest("hex");
    let call = record.toolCalls.find((known) => known.toolCallId === toolCallId && known.turnId === turnId);
    // A provider calls a refused tool failed, which says less.
    const isChange =
      !call ||
      (outcome !== undefined && outcome !== call.outcome && !(call.outcome === "denied" && outcome === "failed"));
    if (!call) {
      const name = cut(update.name ?? update.title ?? update.kind ?? "tool", 80);
      call = { toolCallId, turnId, name, outcome: "running" };
      record.toolCalls.push(call);
      if (record.toolCalls.length > TOOL_CALLS_KEPT) {
        record.toolCalls.shift();
        record.toolCallsOmitted++;
      }
      if (turn) turn.toolCallCount++;
    }
    if (update.title) this.#titles.set(call, cut(update.title, 200));
    if (!isChange) return;
    call.outcome = outcome ?? "running";
    if (outcome === "completed" && record.nativeTools === "none") {
      const message = `${record.provider} ran the tool ${call.name}, although it was opened without tools.`;
      this.helper.noteFailure(
        new MeshError("policy_unsupported", message, { suggestion: "Close it, unless it may use tools after all." }),
      );
    }
    this.#isMidAnswer = false;
    this.#store({ kind: "tool", toolCallId, name: call.name, status: call.outcome, text: this.#titles.get(call) });
  }

  #gather(kind: TextKind, text: string): void {
    if (this.#gathered?.kind !== kind) this.#storeGathered();
    this.#gathered = { kind, text: (this.#gathered?.text ?? "") + text };
    if (this.#gathered.text.length >= AGENT_LIMITS.eventTextBytes) this.#storeGathered();
    else this.#gathering ??= setTimeout(() => this.#guard(() => this.#storeGathered()), GATHER_MS);
    this.#saveSoon();
  }

  #storeGathered(): void {
    const gathered = this.#gathered;
    clearTimeout(this.#gathering);
    this.#gathered = undefined;
    this.#gathering = undefined;
    if (gathered) this.#storeText(gathered.kind, gathered.text);
  }

  #storeText(kind: TextKind, text: string): void {
    for (let rest = Buffer.from(text); rest.length > 0;) {
      const piece = toWholeCharacter(rest.subarray(0, AGENT_LIMITS.eventTextBytes));
      this.#append({ kind, text: piece.toString() });
      rest = rest.subarray(piece.length);
    }
  }

  #store(event: Omit<NewEvent, "turnId">): void {
    this.#storeGathered();
    this.#append(event);
    this.#saveSoon();
  }

  #append({ kind, ...rest }: Omit<NewEvent, "turnId">): void {
    const { helper } = this;
    if (this.#turnBytes > AGENT_LIMITS.turnBytes) {
      const amount = `over ${formatBytes(AGENT_LIMITS.turnBytes)} of events in one turn`;
      throw new MeshError("provider_failed", `${helper.record.provider} flooded its output: ${amount}.`);
    }
    this.#turnBytes += helper.append({ kind, turnId: helper.runningTurn?.turnId ?? null, ...rest });
    helper.record.lastActiveAt = new Date().toISOString();
  }

  #saveSoon(): void {
    this.#saving ??= setTimeout(() => {
      this.#saving = undefined;
      this.#guard(() => this.helper.save());
    }, SAVE_MS);
  }

  #guard(action: () => void): void {
    try {
      action();
    } catch (error) {
      this.onFailure(MeshError.from(error));
    }
  }
}

function cut(text: string, characters: number): string {
  return Buffer.from(text.slice(0, characters)).toString();
}
