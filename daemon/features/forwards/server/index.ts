import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { ignore, onAbort } from "../../../base/async.js";
import type { Caller } from "../../../rpc/caller.js";
import type { Gate } from "../../../rpc/gate.js";
import { acceptStream } from "../../../rpc/http-server.js";
import type { Services } from "../../../services/services.js";
import { ForwardFrame } from "../api.js";
import { readControl, tell } from "../control.js";
import { join, reset } from "../join.js";
import { dial, refuseApiPort } from "../sockets.js";
import { Listeners } from "./listeners.js";

/** These errors are read by the caller. */
const HERE = "the other machine";

export function mountForwardRoutes(gate: Gate, services: Services): void {
  const listeners = new Listeners();

  gate.route("GET /v1/ports/connect", async ({ query: { host = "localhost", port }, request, reply, caller }) => {
    caller.note({ host, port });
    refuseApiPort(port, services.apiPort, HERE);
    carry(await dial(host, port, HERE, caller.signal), caller, () => acceptStream(request, reply));
    caller.begin({});
  });

  gate.route("GET /v1/ports/hold", ({ query: { host = "localhost", port }, request, reply, caller }) => {
    caller.note({ host, port });
    refuseApiPort(port, services.apiPort, HERE);
    const control = acceptStream(request, reply);
    caller.begin({});
    onAbort(caller.signal, () => control.destroy());
    tell(control, ForwardFrame.ready, { port });
    readControl(control, ignore);
  });

  gate.route("GET /v1/ports/listen", async ({ query, request, reply, caller }) => {
    caller.note({ bind: query.bind, port: query.port });
    refuseApiPort(query.port, services.apiPort, HERE);
    await listeners.serve(caller, query, () => acceptStream(request, reply));
  });

  gate.route("GET /v1/ports/accept/:connection", ({ params, request, reply, caller }) => {
    const socket = listeners.claim(caller, params.connection);
    caller.note({ port: socket.localPort, from: socket.remoteAddress });
    carry(socket, caller, () => acceptStream(request, reply));
  });
}

function carry(socket: Socket, caller: Caller, accept: () => Duplex): void {
  try {
    const stream = accept();
    join(socket, stream);
    onAbort(caller.signal, () => stream.destroy());
  } catch (error) {
    reset(socket);
    throw error;
  }
}
