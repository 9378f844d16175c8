import type { MachineId } from "../../../certs/identity.js";
import type { Link } from "../link.js";

/** One run of a peer's daemon. A stream resumes only with the key, and the run, with which it opened. */
export interface Run {
  peer: MachineId;
  instance: string;
}

/** What resumable streams need to know of the peers. */
export interface Presence {
  /** Who is at the other end, once hellos have been exchanged. Undefined if the link closes first. */
  runOn(link: Link): Promise<Run | undefined>;
  /** A run has one link at a time: an earlier one is closed before a later one is given. */
  linkTo(run: Run): Link | undefined;
  /** Whether it is known to have stopped or restarted, or the trust between the two has ended. */
  isGone(run: Run): boolean;
  /** Dials now. */
  seek(peer: MachineId): void;
  /** Calls `listener` whenever an answer above may have changed. */
  watch(listener: () => void): void;
}

/** A stream that is waiting for a link. */
export interface Detached {
  peer: MachineId;
  direction: "in" | "out";
  /** As `Date.now` gave it. */
  since: number;
  heldBytes: number;
  /** What the request is, by its name in the audit trail. */
  action: string | undefined;
}
