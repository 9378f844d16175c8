import type { Link } from "../link.js";
import { IncomingStreams, type Request } from "./incoming.js";
import { OutgoingStreams } from "./outgoing.js";
import type { Detached, Presence } from "./presence.js";
import type { ResumableStream } from "./stream.js";

/** This machine's resumable streams, in both directions. */
export class ResumableStreams {
  readonly incoming: IncomingStreams;
  readonly outgoing: OutgoingStreams;

  constructor(presence: Presence, serve: (stream: ResumableStream, link: Link) => Request) {
    this.incoming = new IncomingStreams(presence, serve);
    this.outgoing = new OutgoingStreams(presence);
  }

  /** The oldest first. */
  detached(): Detached[] {
    return [...this.incoming.detached(), ...this.outgoing.detached()].sort((a, b) => a.since - b.since);
  }

  stop(): void {
    this.incoming.stop();
    this.outgoing.stop();
  }
}
