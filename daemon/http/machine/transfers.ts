import type { Services } from "../../services/services.js";
import { serveEnd } from "../../services/transfer/serve.js";
import { Receiver } from "../../services/transfer/receiver.js";
import { Sender } from "../../services/transfer/sender.js";
import { acceptStream } from "../app.js";
import type { Gate } from "../gate.js";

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
