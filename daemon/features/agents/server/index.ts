import { Readable } from "node:stream";
import type { Gate } from "../../../rpc/gate.js";
import type { Services } from "../../../services/services.js";

export function mountAgentRoutes(gate: Gate, { agents }: Services): void {
  gate.route("GET /v1/agents/capabilities", async ({ query, caller }) =>
    pick(await (await agents.admit(caller)).survey.describe(query), query.fields),
  );
  gate.route("GET /v1/agents", async ({ query, caller }) => {
    const found = (await agents.admit(caller)).helpers.list(query, caller);
    const sessions = found
      .slice(0, query.limit)
      .map((one) => ({ sessionId: one.id, ...pick(one.summary(), query.fields) }));
    return { sessions, omitted: found.length - sessions.length };
  });
  gate.route("POST /v1/agents", async ({ body, caller }) =>
    (await agents.admit(caller, "opens")).opener.open(body, caller),
  );
  gate.route("POST /v1/agents/close", async ({ body, caller }) =>
    (await agents.admit(caller)).helpers.close(body, caller),
  );
  gate.route("GET /v1/agents/:session", async ({ params, query, caller }) => {
    const helper = (await agents.admit(caller)).helpers.find(params.session, caller);
    return { sessionId: helper.id, ...pick(helper.describe(), query.fields) };
  });
  gate.route("POST /v1/agents/:session/messages", async ({ params, body, caller }) =>
    (await agents.admit(caller, "sends")).helpers.send(params.session, body, caller),
  );
  gate.route("POST /v1/agents/:session/cancel", async ({ params, body, caller }) =>
    (await agents.admit(caller)).helpers.cancel(params.session, body.turnId, caller),
  );
  gate.route("GET /v1/agents/:session/events", async ({ params, query, caller }) =>
    (await agents.admit(caller)).helpers.reader(params.session, caller).page(query),
  );
  gate.route("GET /v1/agents/:session/follow", async ({ params, query, caller, reply }) => {
    const lines = (await agents.admit(caller)).helpers.reader(params.session, caller).follow(query);
    return reply.type("application/x-ndjson").send(Readable.from(lines, { objectMode: false }));
  });
}

function pick<Whole extends object>(whole: Whole, fields: string[] | undefined): Partial<Whole> {
  return Object.fromEntries(
    Object.entries(whole).filter(([name]) => !fields || fields.includes(name)),
  ) as Partial<Whole>;
}
