import type { Gate } from "../../../rpc/gate.js";
import { acceptStream } from "../../../rpc/http-server.js";
import type { Services } from "../../../services/services.js";
import { serveExec } from "./serve.js";

export function mountExecRoutes(gate: Gate, { launcher }: Services): void {
  gate.route("GET /v1/exec/stream", ({ request, reply, caller }) => {
    // The command usually starts within this turn, and then one write carries both the 101 and that news.
    const { socket } = request.raw;
    socket.cork();
    setImmediate(() => socket.uncork());
    serveExec(acceptStream(request, reply), caller, launcher);
  });
}
