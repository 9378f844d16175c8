import { randomUUID } from "node:crypto";
import type { ServerResponse } from "node:http";
import type { MachineId } from "../../certs/identity.js";
import { isCapability } from "../base/capabilities.js";
import { MeshError } from "../base/errors.js";
import type { Link } from "../net/link.js";
import type { MeshStream } from "../net/stream.js";
import type { PeerGroup } from "../state/audit-quota.js";
import type { Detail } from "../state/audit.js";
import { attempt } from "../state/notes.js";
import { LOCAL_OWNER, type Authorize, type PeerCaller } from "./caller.js";
import type { ClientName } from "../base/client-name.js";
import type { Operation } from "./operation.js";

/** Lets a handler tell its caller why it is being cut off, before the stream is closed. */
const ABORT_GRACE_MS = 200;
const CALLER_GONE = new MeshError("link_lost", "The caller has gone.");

export interface PeerNames {
  nameOf(id: MachineId): string;
  groupOf(id: MachineId): PeerGroup;
  folderOf(id: MachineId): string | undefined;
}

interface Dependencies {
  authorize: Authorize;
  peers: PeerNames;
  record: (
    context: RequestContext,
    outcome: string,
    detail: Detail,
    requestId: string | undefined,
    step?: string,
  ) => void;
}

/** Per-request context: the caller, what it was authorized for, and the audit result. */
export class RequestContext implements PeerCaller {
  /** Undefined until the request's head has been read. */
  operation: Operation | undefined;
  client: ClientName | undefined;
  isAuthorized = false;
  /** Set once a handler has the request. */
  response: ServerResponse | undefined;
  readonly folder: string | undefined;
  readonly startedAt = performance.now();
  readonly #controller = new AbortController();
  #input: Record<string, unknown> | undefined;
  #detail: Detail = {};
  #requestId: string | undefined;
  #isConcluded = false;

  constructor(
    readonly id: MachineId,
    readonly link: Link | undefined,
    readonly stream: MeshStream,
    private readonly deps: Dependencies,
  ) {
    this.folder = deps.peers.folderOf(id);
  }

  get name(): string {
    return this.deps.peers.nameOf(this.id);
  }

  get owner(): string {
    return this.link ? this.id : LOCAL_OWNER;
  }

  get isTemporary(): boolean {
    return this.link !== undefined && this.deps.peers.groupOf(this.id) !== "members";
  }

  /** Whether it was authorized for an operation that needs a capability, or membership. */
  get isPrivileged(): boolean {
    return this.isAuthorized && this.operation !== undefined && isPrivileged(this.operation);
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  authorize(input?: Record<string, unknown>): void {
    const refusal = this.#refusal(input);
    if (refusal) throw refusal;
    this.#input = input;
    this.isAuthorized = true;
  }

  note(detail: Detail): void {
    this.#detail = { ...this.#detail, ...detail };
  }

  begin(detail: Detail): void {
    this.note(detail);
    this.#requestId = randomUUID().slice(0, 8);
    this.deps.record(this, "started", this.#detail, this.#requestId);
  }

  record(action: string, outcome: string, detail: Detail): void {
    this.deps.record(this, outcome, detail, this.#requestId, action);
  }

  conclude(outcome: string, detail: Detail = {}): void {
    if (this.#isConcluded) return;
    this.#isConcluded = true;
    const lane = this.stream.hasUsedLane || undefined;
    this.deps.record(this, outcome, { ...this.#detail, ...detail, lane }, this.#requestId);
  }

  fail(error: MeshError): void {
    this.conclude(error.status === 403 || error.code.startsWith("code_") ? "refused" : "failed", { error: error.code });
  }

  /** Aborts the request, and returns false, if its caller would no longer be authorized. */
  reauthorize(): boolean {
    // A sync may carry the caller's own removal, and must still be answered.
    if (!this.isAuthorized || this.operation?.needs === "fleet") return true;
    const refusal = this.#refusal(this.#input);
    if (refusal) this.abort(refusal);
    return !refusal;
  }

  abort(reason: MeshError): void {
    if (this.signal.aborted) return;
    setTimeout(() => this.stream.destroy(), ABORT_GRACE_MS);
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

  #refusal(input: Record<string, unknown> | undefined): MeshError | undefined {
    if (!this.operation) return new MeshError("internal", "A request was authorized before it was routed.");
    const refusal = this.deps.authorize({ caller: this.id, operation: this.operation, input });
    if (refusal || !isPrivileged(this.operation) || this.deps.peers.folderOf(this.id) === this.folder) return refusal;
    return new MeshError("not_permitted", "A new code has changed which folder is shared.", {
      suggestion: "Try again.",
    });
  }
}

function isPrivileged({ needs }: Operation): boolean {
  return isCapability(needs) || needs === "files" || needs === "member";
}
