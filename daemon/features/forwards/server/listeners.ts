/** The target's half of reverse forwards. It listens and announces; it never learns where a connection goes. */
import { randomBytes } from "node:crypto";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { onAbort } from "../../../base/async.js";
import { MeshError } from "../../../base/errors.js";
import { TIMEOUTS } from "../../../base/timeouts.js";
import { reset } from "../../../net/join.js";
import { isDetached, streamTimeout } from "../../../net/resume/stream.js";
import type { Caller } from "../../../rpc/caller.js";
import type { Exchange } from "../../../rpc/router.js";
import { Arrival } from "../api.js";
import { readControl, sendControl } from "../control.js";
import { ForwardFrame, MAX_CONNECTIONS } from "../frames.js";

/** For one caller. */
const MAX_LISTENERS = 64;

/** Starts a server. */
export type Bind = (onConnection: (socket: Socket) => void) => Promise<Bound>;

interface Bound {
  address: { bind: string; port: number } | { path: string };
  close: () => unknown;
}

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
  async serve(caller: Caller, key: string, bind: Bind, exchange: Exchange): Promise<void> {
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
    let announce: ((connection: string, socket: Socket) => void) | undefined;
    const controls: Duplex[] = [];
    const onConnection = (socket: Socket): void => {
      if (signal.aborted || controls.some(isDetached) || waiting.size >= MAX_CONNECTIONS) return reset(socket);
      const connection = randomBytes(16).toString("hex");
      const deadline = streamTimeout(controls, TIMEOUTS.forwardClaim, () => decline(listener, connection));
      waiting.set(connection, { socket, deadline });
      announce?.(connection, socket);
    };
    try {
      const { address, close } = await bind(onConnection);
      onAbort(signal, close);
      const control = exchange.upgrade();
      controls.push(control);
      onAbort(signal, () => control.destroy());
      caller.begin(address);
      sendControl(control, ForwardFrame.ready, "port" in address ? { port: address.port } : {});
      readControl(control, (type, message) => {
        if (type === ForwardFrame.declined) decline(listener, Arrival.parse(message).connection);
      });
      announce = (connection, { remotePort: fromPort }) => {
        if (!sendControl(control, ForwardFrame.arrived, { connection, fromPort })) decline(listener, connection);
      };
      // A socket's file can be found before `bind` has returned.
      for (const [connection, { socket }] of waiting) announce(connection, socket);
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
