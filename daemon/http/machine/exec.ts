import { serveExec } from "../../services/exec/session.js";
import type { Services } from "../../services/services.js";
import { acceptStream } from "../app.js";
import type { Gate } from "../gate.js";

export function mountExecRoutes(gate: Gate, { launcher }: Services): void {
  gate.route("GET /v1/exec/stream", ({ request, reply, caller }) => {
    serveExec(acceptStream(request, reply), caller, launcher);
  });
}
