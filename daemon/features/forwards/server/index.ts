import type { Socket } from "node:net";
import { ignore, onAbort } from "../../../base/async.js";
import { join, reset } from "../../../net/join.js";
import type { Paths } from "../../../platform/paths.js";
import type { Caller } from "../../../rpc/caller.js";
import type { Exchange, Router } from "../../../rpc/router.js";
import * as api from "../api.js";
import { readControl, sendControl } from "../control.js";
import { ForwardFrame } from "../frames.js";
import { dial, listen, portOf, refuseApiPort } from "../sockets.js";
import { Listeners, type Bind } from "./listeners.js";
import { bindSocket, dialSocket } from "./unix-sockets.js";

/** The caller reads these errors, so they name this machine from its side. */
const HERE = "the other machine";

interface Dependencies {
  loopback: { readonly port: number };
  paths: Paths;
}

export function servePorts(router: Router, { loopback, paths }: Dependencies): void {
  const listeners = new Listeners();

  router.serve(api.connect, async ({ host = "localhost", port }, caller, exchange) => {
    caller.note({ host, port });
    refuseApiPort(port, loopback.port, HERE);
    joinToCaller(await dial(host, port, HERE, caller.signal), caller, exchange);
    caller.begin({});
  });

  router.serve(api.hold, ({ host = "localhost", port }, caller, exchange) => {
    caller.note({ host, port });
    refuseApiPort(port, loopback.port, HERE);
    const control = exchange.upgrade();
    caller.begin({});
    onAbort(caller.signal, () => control.destroy());
    sendControl(control, ForwardFrame.ready, { port });
    readControl(control, ignore);
  });

  router.serve(api.listen, async (request, caller, exchange) => {
    caller.note({ bind: request.bind, port: request.port });
    refuseApiPort(request.port, loopback.port, HERE);
    await listeners.serve(caller, request.key, bindPort(request.bind, request.port), exchange);
  });

  router.serve(api.connectSocket, async ({ path }, caller, exchange) => {
    joinToCaller(await dialSocket(path, paths, caller), caller, exchange);
    caller.begin({});
  });

  router.serve(api.listenOnSocket, ({ path, key }, caller, exchange) =>
    listeners.serve(caller, key, bindSocket(path, paths, caller), exchange),
  );

  router.serve(api.accept, (request, caller, exchange) => {
    const socket = listeners.claim(caller, request.connection);
    caller.note({ port: socket.localPort, from: socket.remoteAddress });
    joinToCaller(socket, caller, exchange);
  });
}

function bindPort(bind: string, port: number): Bind {
  return async (onConnection) => {
    const server = (await listen(bind, port, HERE)).on("connection", onConnection);
    return { address: { bind, port: portOf(server) }, close: () => server.close() };
  };
}

function joinToCaller(socket: Socket, caller: Caller, exchange: Exchange): void {
  try {
    const stream = exchange.upgrade();
    join(socket, stream);
    onAbort(caller.signal, () => stream.destroy());
  } catch (error) {
    reset(socket);
    throw error;
  }
}
