import type { Duplex } from "node:stream";
import { onAbort } from "../base/async.js";
import { callOn, upgradeOn } from "./call.js";
import type { Named } from "./caller.js";
import { requireFeatures, type Release } from "./compatibility.js";
import { toRequest } from "./http.js";
import type { Input, Operation, Output } from "./operation.js";

/** A way to one machine's API: a link to a peer, or streams in memory to this machine's own gate. */
export interface Connection {
  readonly release: Release;
  open(): Promise<Duplex>;
}

/** Calls any machine's operations, this one's included. */
export class MachineClient {
  constructor(
    /** Finds the machine that a person named. */
    readonly resolve: (typed: string) => Named,
    /** If this throws, nothing was sent. */
    readonly connect: (machine: Named) => Promise<Connection>,
  ) {}

  async call<Op extends Operation>(
    machine: Named,
    operation: Op,
    input: Input<Op>,
    deadlineMs?: number,
  ): Promise<Output<Op>> {
    return callOn(await this.#open(machine, operation, input), operation, input, deadlineMs);
  }

  /** Aborting `signal` cuts the stream. Throws `link_lost` when the request may have arrived but no answer came. */
  async stream<Op extends Operation>(
    machine: Named,
    operation: Op,
    input: Input<Op>,
    signal: AbortSignal,
    opening?: Buffer,
  ): Promise<Duplex> {
    const stream = await this.#open(machine, operation, input);
    const stopWatching = onAbort(signal, () => stream.destroy());
    stream.once("close", stopWatching);
    return upgradeOn(stream, toRequest(operation.route, input).path, machine.name, opening);
  }

  async #open(machine: Named, operation: Operation, input: object): Promise<Duplex> {
    const connection = await this.connect(machine);
    requireFeatures(operation, input, machine.name, connection.release);
    return connection.open();
  }
}
