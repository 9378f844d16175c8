import type { Gate } from "../../../rpc/gate.js";
import { acceptStream } from "../../../rpc/http-server.js";
import type { Services } from "../../../services/services.js";
import { Receiver } from "./receiver.js";
import { Sender } from "./sender.js";
import { serveEnd } from "./serve.js";

export function mountTransferRoutes(gate: Gate, { transfers }: Services): void {
  gate.route("GET /v1/transfer/send", ({ request, reply, caller }) => {
    const stream = acceptStream(request, reply);
    serveEnd(stream, caller, "source", (onOrders) => new Sender(stream, caller, transfers).run(onOrders));
  });
  gate.route("GET /v1/transfer/receive", ({ request, reply, caller }) => {
    const stream = acceptStream(request, reply);
    serveEnd(stream, caller, "dest", (onOrders) => new Receiver(stream, caller, transfers).run(onOrders));
  });
}
