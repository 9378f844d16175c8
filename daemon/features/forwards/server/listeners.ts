/** The target's half of reverse forwards. It listens and announces; it never learns where a connection goes. */
import { randomBytes } from "node:crypto";
import type { Socket } from "node:net";
import { onAbort } from "../../../base/async.js";
import { MeshError } from "../../../base/errors.js";
import { TIMEOUTS } from "../../../base/timeouts.js";
import type { Caller } from "../../../rpc/caller.js";
import type { Exchange } from "../../../rpc/router.js";
import { Arrival, MAX_CONNECTIONS } from "../api.js";
import { readControl, sendControl } from "../control.js";
import { ForwardFrame } from "../frames.js";
import { reset } from "../join.js";
import { listen, portOf } from "../sockets.js";

/** For one caller. */
const MAX_LISTENERS = 64;

interface Listener {
  owner: string;
  key: string;
  /** Connections that are announced and not yet claimed. */
  waiting: Map<string, { socket: Socket; deadline: NodeJS.Timeout }>;
  controller: AbortController;
}

export class Listeners {
  readonly #all = new Set<Listener>();

  /** Listens until the control stream closes or the caller loses its permission. */
  async serve(caller: Caller, wanted: { bind: string; port: number; key: string }, exchange: Exchange): Promise<void> {
    const { bind, key } = wanted;
    // A caller may reconnect before this machine has noticed that its old link is dead.
    for (const old of this.#ownedBy(caller)) if (old.key === key) old.controller.abort();
    if (this.#ownedBy(caller).length >= MAX_LISTENERS) {
      throw new MeshError("cap_reached", `${caller.name} already has ${MAX_LISTENERS} listeners on that machine.`);
    }
    const listener: Listener = { owner: caller.owner, key, waiting: new Map(), controller: new AbortController() };
    const { controller, waiting } = listener;
    const { signal } = controller;
    this.#all.add(listener);
    onAbort(signal, () => {
      this.#all.delete(listener);
      for (const connection of waiting.keys()) decline(listener, connection);
    });
    onAbort(caller.signal, () => controller.abort());
    try {
      const server = await listen(bind, wanted.port, "the other machine");
      const port = portOf(server);
      onAbort(signal, () => server.close());
      const control = exchange.upgrade();
      onAbort(signal, () => control.destroy());
      caller.begin({ bind, port });
      sendControl(control, ForwardFrame.ready, { port });
      readControl(control, (type, message) => {
        if (type === ForwardFrame.declined) decline(listener, Arrival.parse(message).connection);
      });
      server.on("connection", (socket) => {
        if (waiting.size >= MAX_CONNECTIONS) return reset(socket);
        const connection = randomBytes(16).toString("hex");
        const deadline = setTimeout(() => decline(listener, connection), TIMEOUTS.forwardClaim);
        waiting.set(connection, { socket, deadline });
        if (!sendControl(control, ForwardFrame.arrived, { connection })) decline(listener, connection);
      });
    } catch (error) {
      controller.abort();
      throw error;
    }
  }

  claim(caller: Caller, connection: string): Socket {
    for (const listener of this.#ownedBy(caller)) {
      const socket = take(listener, connection);
      if (socket) return socket;
    }
    throw new MeshError("not_found", "That connection is no longer waiting.", { suggestion: "Connect again." });
  }

  #ownedBy(caller: Caller): Listener[] {
    return [...this.#all].filter(({ owner }) => owner === caller.owner);
  }
}

function take({ waiting }: Listener, connection: string): Socket | undefined {
  const found = waiting.get(connection);
  waiting.delete(connection);
  clearTimeout(found?.deadline);
  return found?.socket;
}

function decline(listener: Listener, connection: string): void {
  const socket = take(listener, connection);
  if (socket) reset(socket);
}
