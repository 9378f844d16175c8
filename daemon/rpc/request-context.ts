import { randomUUID } from "node:crypto";
import type { ServerResponse } from "node:http";
import type { MachineId } from "../../certs/identity.js";
import type { Capability } from "../base/capabilities.js";
import { MeshError } from "../base/errors.js";
import type { Need } from "../base/schemas.js";
import { refusalOf } from "../fleet/membership/access.js";
import type { Trust } from "../fleet/membership/trust.js";
import type { Link } from "../net/quic/link.js";
import type { MeshStream } from "../net/stream.js";
import type { Detail } from "../state/audit.js";
import { attempt } from "../state/notes.js";
import { LOCAL_OWNER, type Caller } from "./caller.js";

/** Lets a handler tell its caller why it is being cut off, before the stream goes. */
const LAST_WORDS_MS = 200;

export type Recorder = (visit: Visit, outcome: string, detail: Detail, request: string | undefined) => void;

/** One stream through the gate: who is on it, what they were let in for, and how it went. */
export class Visit implements Caller {
  action = "request";
  /** Its handler has it, and sets any further deadline. */
  isBeingServed = false;
  isResting = false;
  response: ServerResponse | undefined;
  readonly needs: Need[] = [];
  readonly startedAt = performance.now();
  readonly #controller = new AbortController();
  #detail: Detail = {};
  #requestId: string | undefined;
  #isConcluded = false;

  constructor(
    readonly id: MachineId,
    /** Undefined when the caller is on this machine. */
    readonly link: Link | undefined,
    readonly stream: MeshStream,
    private readonly trust: Trust,
    private readonly record: Recorder,
  ) {}

  get name(): string {
    return this.trust.nameOf(this.id);
  }

  get owner(): string {
    return this.link ? this.id : LOCAL_OWNER;
  }

  get isTemporary(): boolean {
    return this.link !== undefined && this.trust.fellow(this.id)?.role !== "member";
  }

  /** Whether it was let in for something that takes a capability. */
  get isWork(): boolean {
    return this.needs.some((need) => need !== "anyone" && need !== "fleet" && need !== "driver");
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  require(need: Need | Capability): void {
    const refusal = refusalOf(this.trust, this.id, need);
    if (refusal) throw refusal;
    this.needs.push(need);
  }

  note(detail: Detail): void {
    this.#detail = { ...this.#detail, ...detail };
  }

  begin(detail: Detail): void {
    this.note(detail);
    this.#requestId = randomUUID().slice(0, 8);
    this.record(this, "started", this.#detail, this.#requestId);
  }

  conclude(outcome: string, detail: Detail = {}): void {
    if (this.#isConcluded) return;
    this.#isConcluded = true;
    this.record(
      this,
      outcome,
      { ...this.#detail, ...detail, lane: this.stream.hasUsedLane || undefined },
      this.#requestId,
    );
  }

  rest(): void {
    this.isResting = true;
    // Only what its route needs carries over.
    this.needs.length = 1;
    this.link?.setBusy(this.stream, false);
  }

  resume(): void {
    if (!this.isResting) return;
    this.isResting = this.#isConcluded = false;
    this.#detail = {};
    this.#requestId = undefined;
    this.link?.setBusy(this.stream, true);
    for (const need of this.needs.splice(0)) this.require(need);
  }

  fail(error: MeshError): void {
    this.conclude(error.status === 403 || error.code.startsWith("code_") ? "refused" : "failed", { error: error.code });
  }

  /** Cuts the visit short if the caller no longer has all that it was let in for. */
  review(): void {
    for (const need of this.needs) {
      // A sync may carry the caller's own leaving, and must still be answered.
      const refusal = need === "fleet" ? undefined : refusalOf(this.trust, this.id, need);
      if (refusal) return this.cut(refusal);
    }
  }

  cut(reason: MeshError): void {
    if (this.signal.aborted) return;
    setTimeout(() => this.stream.destroy(), LAST_WORDS_MS);
    // The entry comes before the abort, at which a handler would write a less exact one.
    attempt(() => this.conclude("cancelled", { error: reason.code }));
    this.#controller.abort(reason);
  }

  onClosed(): void {
    // A caller that has its whole answer may go before the stream has been closed in good order.
    const isAnswered = this.stream.writableFinished || (this.response?.writableEnded && !this.stream.hasDroppedOutput);
    this.conclude(isAnswered ? "ok" : "cancelled");
    this.#controller.abort(CALLER_GONE);
  }
}

const CALLER_GONE = new MeshError("link_lost", "The caller has gone.");
