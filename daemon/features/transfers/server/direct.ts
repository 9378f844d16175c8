/**
 * Streams from one end of a transfer straight to the other. Such a stream gives no access to anything: it waits under a
 * ticket until the caller's own request, which is authorized as ever, takes it to carry the sender's frames.
 */
import type { Duplex } from "node:stream";
import type { MachineId } from "../../../../certs/identity.js";
import { onAbort } from "../../../base/async.js";
import { MeshError } from "../../../base/errors.js";
import { TIMEOUTS } from "../../../base/timeouts.js";
import type { Directory } from "../../../fleet/directory/directory.js";
import type { Caller, Named } from "../../../rpc/caller.js";
import type { MachineClient } from "../../../rpc/machine-client.js";
import type { Router } from "../../../rpc/router.js";
import * as api from "../api.js";
import type { Side } from "../api.js";

/** Twice the transfers that one caller may run. */
const MAX_WAITING_A_PEER = 64;

export interface DirectDependencies {
  machines: Pick<MachineClient, "stream">;
  directory: Pick<Directory, "resolve" | "describe">;
  hasShell: (caller: Caller) => boolean;
}

export class DirectStreams {
  readonly #waiting = new Map<string, { stream: Duplex; peer: Named; expiry: NodeJS.Timeout }>();

  constructor(private readonly deps: DirectDependencies) {}

  serve(router: Router): void {
    router.serve(api.connectEnds, async ({ ticket, side, peer }, caller) => ({
      // With a shell here, the caller could use this machine's rights at the other end anyway.
      isConnected: this.deps.hasShell(caller) && (await this.#open(caller, ticket, side, peer).catch(() => false)),
    }));
    router.serve(api.direct, ({ ticket, side, caller }, peer, exchange) => {
      const key = keyOf(caller, ticket, side);
      this.#requireRoom(key, peer);
      const stream = exchange.upgrade();
      // The peer has lost its right, and the caller may not have. After a lost link it tries again, by another way.
      onAbort(peer.signal, () => stream.destroy(streamGone()));
      this.#hold(key, peer, stream);
    });
  }

  /** The stream that was made for this caller's request. It is then the taker's to close. */
  take(caller: Caller, ticket: string, side: Side): Duplex {
    const key = keyOf(caller.id, ticket, side);
    const waiting = this.#waiting.get(key);
    if (!waiting) throw streamGone();
    this.#waiting.delete(key);
    clearTimeout(waiting.expiry);
    caller.note({ direct: waiting.peer.name });
    return waiting.stream;
  }

  async #open(caller: Caller, ticket: string, side: Side, peerId: MachineId): Promise<boolean> {
    const { directory, machines } = this.deps;
    const peer = directory.resolve(peerId);
    // Dialling a machine that has no link would delay every transfer between two that cannot reach each other.
    if (!directory.describe(peer).reachable) return false;
    const key = keyOf(caller.id, ticket, side);
    this.#requireRoom(key, peer);
    const input = { ticket, caller: caller.id, side: side === "source" ? "dest" : "source" } as const;
    this.#hold(key, peer, await machines.stream(peer, api.direct, input, new AbortController().signal));
    return true;
  }

  #requireRoom(key: string, { id }: Named): void {
    if (this.#waiting.has(key)) throw new MeshError("invalid_argument", "That ticket is in use.");
    if ([...this.#waiting.values()].filter(({ peer }) => peer.id === id).length >= MAX_WAITING_A_PEER)
      throw new MeshError("cap_reached", `${MAX_WAITING_A_PEER} streams are already waiting for their transfers.`);
  }

  #hold(key: string, { id, name }: Named, stream: Duplex): void {
    const expiry = setTimeout(() => {
      this.#waiting.delete(key);
      stream.destroy();
    }, TIMEOUTS.transferStart);
    this.#waiting.set(key, { stream, peer: { id, name }, expiry: expiry.unref() });
  }
}

function streamGone(): MeshError {
  return new MeshError("link_lost", "The stream between the two ends of the transfer was lost.");
}

function keyOf(caller: MachineId, ticket: string, side: Side): string {
  return `${caller} ${ticket} ${side}`;
}

/** Ties a direct stream's life to that of the caller's stream. */
export function closeWith(stream: Duplex, direct: Duplex, side: Side): void {
  // Only a stream that is being read notices that the receiver has gone.
  if (side === "source") direct.resume();
  stream.once("close", () => {
    if (side === "dest") {
      direct.destroy();
      return;
    }
    // The receiver closes it, since closing it here could lose the last frames.
    const deadline = setTimeout(() => direct.destroy(), TIMEOUTS.transferSilence).unref();
    direct.end().once("close", () => clearTimeout(deadline));
  });
}
