/** What a handler knows about its caller, and the input of `authorize`. */
import type { MachineId } from "../../certs/identity.js";
import type { MeshError } from "../base/errors.js";
import type { Link } from "../net/link.js";
import type { ClientName } from "../base/client-name.js";
import type { Operation } from "./operation.js";

export interface Named {
  id: MachineId;
  name: string;
}

/** A machine, the user whom a person asked for there, and the front end that asks. */
export interface Destination extends Named {
  user?: string;
  client?: ClientName;
  /** How long a request to it waits for a lost link, in place of its operation's own time. */
  reconnectSec?: number;
}

/** A client of the loopback server, as its token describes it. */
export interface Client {
  /** The only machines that it may use. */
  machines?: readonly string[];
}

export interface AccessRequest {
  /** The key that asks. It is this machine's own for a client of the loopback server. */
  caller: MachineId;
  client?: Client;
  operation: Operation;
  /** Absent until it has been read. */
  input?: Record<string, unknown>;
}

/** Returns the reason to refuse, or undefined to allow. */
export type Authorize = (request: AccessRequest) => MeshError | undefined;

/** The caller of an `owner` operation. */
export interface LocalCaller {
  readonly client: ClientName;
  /** Aborts when the client goes before it has its whole answer. */
  readonly signal: AbortSignal;
  /** Whether its token covers only some machines. */
  readonly isScoped: boolean;
  mayUse(machine: MachineId): boolean;
  /** Call before saying that something does not exist. A scoped client is refused, so it cannot probe for ids. */
  refuseIfScoped(): void;
  /** Adds to the audit entry, if the operation has one. */
  note(detail: Record<string, unknown>): void;
}

/** The caller of a machine's operation: a peer, or this machine itself. */
export interface Caller {
  readonly id: MachineId;
  /** Marks what the caller starts. It is the id, or `LOCAL_OWNER`, which outlasts a change of this machine's key. */
  readonly owner: string;
  readonly name: string;
  /** As the calling machine reports it. Undefined for a daemon's own request, and for one from release 0.3.0. */
  readonly client: ClientName | undefined;
  /** A temporary caller sees only what it owns. */
  readonly isTemporary: boolean;
  /** The only folder that a confined guest may use. platform/confinement.ts keeps a call inside it. */
  readonly folder: string | undefined;
  /** Aborts, with a `MeshError`, when the caller goes or loses its right. */
  readonly signal: AbortSignal;
  /** For input that comes in a stream's first frame. Throws unless it is allowed, and it must then stay allowed. */
  authorize(input: Record<string, unknown>): void;
  /** Adds to this request's audit entry. Never pass a secret, a keystroke or a file's contents. */
  note(detail: Record<string, unknown>): void;
  /** For lasting work: notes `detail` and writes an entry now, so that a watcher need not wait for the end. */
  begin(detail: Record<string, unknown>): void;
  /** Writes an entry for one step of lasting work, such as a file that it opens. */
  record(action: string, outcome: string, detail: Record<string, unknown>): void;
  /** Writes the closing entry now, with an outcome more exact than "ok". */
  conclude(outcome: string, detail?: Record<string, unknown>): void;
  /** Writes the closing entry for a failure or a refusal. */
  fail(error: MeshError): void;
}

export interface PeerCaller extends Caller {
  /** Undefined when the caller is on this machine. */
  readonly link: Link | undefined;
}

/** For work that outlasts its request, and must end when its owner loses the right to it. */
export interface OwnerAccess {
  mayCall(owner: string, operation: Operation): boolean;
  /** Calls `listener` now, and at every change of trust. */
  watch(listener: () => void): void;
}

export const LOCAL_OWNER = "local";

export function canSee(caller: Caller, owner: string): boolean {
  return !caller.isTemporary || caller.owner === owner;
}
