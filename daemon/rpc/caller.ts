import type { Capability } from "../base/capabilities.js";

/** All that a service knows of whoever is asking. */
export interface Caller {
  readonly id: string;
  /** Marks what the caller starts. It is the id, or `LOCAL_OWNER`, which outlasts a change of this machine's key. */
  readonly owner: string;
  readonly name: string;
  /** A temporary caller sees only what it owns. */
  readonly isTemporary: boolean;
  /** Aborts, with a `MeshError`, when the caller goes or loses its right. */
  readonly signal: AbortSignal;
  /** Throws unless the caller also has this capability, which it must then keep for the rest of the request. */
  require(capability: Capability): void;
  /** Adds to this request's audit entry. Never pass a secret, a keystroke or a file's contents. */
  note(detail: Record<string, unknown>): void;
  /** For lasting work: notes `detail` and writes an entry now, so that a watcher need not wait for the end. */
  begin(detail: Record<string, unknown>): void;
  /** Writes the closing entry now, with an outcome more exact than "ok". */
  conclude(outcome: string, detail?: Record<string, unknown>): void;
  /** After `conclude`, for a stream that stays open. It is no request in progress, and its end is not audited. */
  rest(): void;
  /** Ends a rest: what follows is judged and audited as a request of its own. */
  resume(): void;
}

export const LOCAL_OWNER = "local";

export function canSee(caller: Caller, owner: string): boolean {
  return !caller.isTemporary || caller.owner === owner;
}
