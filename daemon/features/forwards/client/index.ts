import type { Socket } from "node:net";
import { ignore } from "../../../base/async.js";
import { messageFrame } from "../../../base/frames.js";
import { RECONNECT_SEC } from "../../../base/limits.js";
import { join } from "../../../net/join.js";
import type { Named } from "../../../rpc/caller.js";
import type { LocalCaller } from "../../../rpc/caller.js";
import type { MachineClient } from "../../../rpc/machine-client.js";
import type { Router, Stoppable } from "../../../rpc/router.js";
import * as api from "../api.js";
import { readControl, sendControl } from "../control.js";
import { ForwardFrame } from "../frames.js";
import { refuseApiPort } from "../sockets.js";
import { Forwards } from "./forwards.js";
import { KeptForwards } from "./kept.js";
import { HERE, type Remote } from "./route.js";

interface Dependencies {
  home: string;
  self: Named;
  machines: MachineClient;
  /** No forward may reach the API's port. */
  loopback: { readonly port: number };
}

export function serveForwards(
  router: Router,
  { home, self, machines, loopback }: Dependencies,
): Stoppable & Pick<KeptForwards, "start" | "warning"> {
  const forwards = new Forwards(loopback);
  const remote = (
    request: Pick<api.OpenForward, "machine" | "reconnectSec">,
    caller: Pick<LocalCaller, "client">,
  ): Remote => {
    const machine = machines.resolve(request.machine, caller, request.reconnectSec);
    return {
      id: machine.id,
      name: machine.name,
      isLocal: machine.id === self.id,
      stream: (operation, input, signal) => machines.stream(machine, operation, input, signal),
    };
  };

  const kept = new KeptForwards(home, new Forwards(loopback), (request) => remote(request, { client: "cli" }));

  router.serve(api.open, async ({ keep, ...request }, caller) => {
    const machine = remote(request, caller);
    return keep ? kept.open(machine, request) : (await forwards.open(machine, request, caller.signal)).describe();
  });
  router.serve(api.list, (_input, caller) => ({ forwards: [...kept.list(caller), ...forwards.list(caller)] }));
  router.serve(api.close, ({ forward }, caller) => kept.close(forward, caller) ?? forwards.close(forward, caller));

  router.serve(api.openAttached, async (request, caller, exchange) => {
    const forwarder = await forwards.open(remote(request, caller), request, caller.signal);
    try {
      const holder = exchange.upgrade();
      holder.once("close", () => forwarder.close());
      readControl(holder, ignore);
      sendControl(holder, ForwardFrame.state, forwarder.describe());
      forwarder.on("changed", (state) => {
        if (state.status === "closed") holder.end(messageFrame(ForwardFrame.state, state));
        else sendControl(holder, ForwardFrame.state, state);
      });
      // The client may have disconnected while the forward was opening.
      if (holder.destroyed || holder.readableEnded) holder.destroy();
    } catch (error) {
      forwarder.close();
      throw error;
    }
  });

  router.serve(api.pipe, async ({ machine, reconnectSec = RECONNECT_SEC.work, ...destination }, caller, exchange) => {
    refuseApiPort(destination.port, loopback.port, HERE);
    const stream = await remote({ machine, reconnectSec }, caller).stream(api.connect, destination, caller.signal);
    try {
      join(exchange.upgrade() as Socket, stream);
    } catch (error) {
      stream.destroy();
      throw error;
    }
  });

  return {
    get warning() {
      return kept.warning;
    },
    start: () => kept.start(),
    stop() {
      kept.stop();
      forwards.closeAll();
    },
  };
}
