import type { Duplex } from "node:stream";
import { onAbort } from "../base/async.js";
import { splitDestination } from "../base/destination.js";
import { RESUME_FEATURE } from "../base/frames.js";
import type { Link } from "../net/link.js";
import type { OutgoingStreams } from "../net/resume/outgoing.js";
import { callOn, upgradeOn } from "./call.js";
import type { Destination, Named } from "./caller.js";
import type { ClientName } from "../base/client-name.js";
import { requireFeatures, type Release } from "./compatibility.js";
import { toRequest } from "./http.js";
import type { Input, Operation, Output } from "./operation.js";
import type { OutgoingAudit } from "./outgoing-audit.js";

/** A way to one machine's API: a link to a peer, or streams in memory to this machine's own gate. */
export interface Connection {
  readonly release: Release;
  /** The stream waits `reconnectSec` for a lost link, if the machine can resume it. `action` names it meanwhile. */
  open(reconnectSec?: number, action?: string): Promise<Duplex>;
}

export function connectionOver(link: Link, release: Release, streams: OutgoingStreams): Connection {
  const canResume = release.features.includes(RESUME_FEATURE);
  return {
    release,
    open: (reconnectSec, action) =>
      reconnectSec && canResume ? streams.open(link, reconnectSec * 1000, action) : link.open(),
  };
}

export type { Destination };

/** Calls any machine's operations, this one's included. */
export class MachineClient {
  constructor(
    private readonly find: (name: string) => Named,
    /** Refuses a user who does not run mesh there. If this throws, nothing was sent. */
    readonly connect: (machine: Destination) => Promise<Connection>,
    readonly outgoing: OutgoingAudit,
  ) {}

  /**
   * Finds the machine that a person named, as `[USER@]MACHINE`. Requests to it name the caller's client, and wait
   * `reconnectSec` for a lost link in place of their operation's own time.
   */
  resolve(typed: string, { client }: { client?: ClientName }, reconnectSec?: number): Destination {
    const { user, machine } = splitDestination(typed);
    return { ...this.find(machine), user, client, reconnectSec };
  }

  async call<Op extends Operation>(
    machine: Destination,
    operation: Op,
    input: Input<Op>,
    deadlineMs?: number,
  ): Promise<Output<Op>> {
    const audited = this.outgoing.begin(machine, operation, input);
    try {
      const stream = await this.#open(machine, operation, input);
      const output = await callOn(stream, operation, input, deadlineMs, machine.client);
      audited?.conclude("ok");
      return output;
    } catch (error) {
      audited?.fail(error);
      throw error;
    }
  }

  /** Aborting `signal` cuts the stream. Throws `link_lost` when the request may have arrived but no answer came. */
  async stream<Op extends Operation>(
    machine: Destination,
    operation: Op,
    input: Input<Op>,
    signal: AbortSignal,
    opening?: Buffer,
  ): Promise<Duplex> {
    const audited = this.outgoing.begin(machine, operation, input);
    audited?.readOpening(opening);
    try {
      const stream = await this.#open(machine, operation, input);
      const stopWatching = onAbort(signal, () => stream.destroy());
      stream.once("close", stopWatching);
      const upgraded = await upgradeOn(stream, toRequest(operation.route, input).path, machine, opening);
      audited?.started();
      return upgraded;
    } catch (error) {
      audited?.fail(error);
      throw error;
    }
  }

  async #open(machine: Destination, operation: Operation, input: object): Promise<Duplex> {
    const connection = await this.connect(machine);
    requireFeatures(operation, input, machine.name, connection.release);
    return connection.open(machine.reconnectSec ?? operation.reconnectSec, operation.audit);
  }
}
