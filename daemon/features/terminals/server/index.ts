import { MeshError } from "../../../base/errors.js";
import { exactSize } from "../../../base/limit-text.js";
import { MAX_INPUT_BYTES } from "../../../base/limits.js";
import type { Trust } from "../../../fleet/membership/trust.js";
import type { Gate } from "../../../rpc/gate.js";
import { acceptStream } from "../../../rpc/http-server.js";
import type { Services } from "../../../services/services.js";
import { HostFrame } from "./folder.js";

export function mountTerminalRoutes(gate: Gate, { terminals }: Services, trust: Trust): void {
  gate.route("POST /v1/terminals", ({ body, caller }) => terminals.open(body, caller, trust.id));
  gate.route("GET /v1/terminals", ({ caller }) => ({ sessions: terminals.list(caller) }));
  gate.route("GET /v1/terminals/:terminal/output", ({ params, query, caller }) =>
    terminals.find(params.terminal, caller).ask(HostFrame.read, query, caller.signal),
  );
  gate.route("POST /v1/terminals/:terminal/input", ({ params, body, caller }) => {
    const bytes = Buffer.from(body.data);
    if (bytes.length > MAX_INPUT_BYTES)
      throw new MeshError("too_large", `One write may be at most ${exactSize(MAX_INPUT_BYTES)}.`);
    return terminals.find(params.terminal, caller).ask(HostFrame.write, bytes.toString("base64"), caller.signal);
  });
  gate.route("POST /v1/terminals/:terminal/resize", ({ params, body, caller }) =>
    terminals.find(params.terminal, caller).ask(HostFrame.resize, body, caller.signal),
  );
  gate.route("GET /v1/terminals/:terminal/attach", ({ params, request, reply, caller }) =>
    terminals.find(params.terminal, caller).attach(() => acceptStream(request, reply), caller),
  );
  gate.route("DELETE /v1/terminals/:terminal", async ({ params, caller }) => {
    await terminals.find(params.terminal, caller).close();
    return { ok: true };
  });
}
