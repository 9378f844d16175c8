import { pipeline } from "node:stream/promises";
import { ignore } from "../../../base/async.js";
import type { OwnerAccess } from "../../../rpc/caller.js";
import type { Router, Stoppable } from "../../../rpc/router.js";
import type { Housekeeping } from "../../../state/housekeeping.js";
import * as api from "../api.js";
import * as settings from "../settings-api.js";
import { Agents } from "./agents.js";
import type { AgentDependencies } from "./folder.js";

interface Dependencies extends AgentDependencies {
  access: OwnerAccess;
  housekeeping: Housekeeping;
}

export function serveAgents(router: Router, deps: Dependencies): Stoppable {
  const { access, housekeeping } = deps;
  const agents = new Agents(deps);
  housekeeping.schedule("helpers", () => agents.forgetOld());
  access.watch(() => agents.closeUnless((owner) => access.mayCall(owner, api.open)));
  serveHelpers(router, agents);
  serveSettings(router, agents);
  return agents;
}

function serveHelpers(router: Router, agents: Agents): void {
  router.serve(api.capabilities, async (query, caller) => {
    const { capabilities } = await agents.admit(caller);
    return pick(await capabilities.describe(query), query.fields);
  });
  router.serve(api.list, async (query, caller) => {
    const found = (await agents.admit(caller)).helpers.list(query, caller);
    const sessions = found
      .slice(0, query.limit)
      .map((one) => ({ sessionId: one.id, ...pick(one.summary(), query.fields) }));
    return { sessions, omitted: found.length - sessions.length };
  });
  router.serve(api.open, async (request, caller) => (await agents.admit(caller, "opens")).opener.open(request, caller));
  router.serve(api.close, async (request, caller) => (await agents.admit(caller)).helpers.close(request, caller));
  router.serve(api.get, async ({ session, fields }, caller) => {
    const helper = (await agents.admit(caller)).helpers.find(session, caller);
    return { sessionId: helper.id, ...pick(helper.describe(), fields) };
  });
  router.serve(api.send, async ({ session, ...message }, caller) =>
    (await agents.admit(caller, "sends")).helpers.send(session, message, caller),
  );
  router.serve(api.cancel, async ({ session, turnId }, caller) =>
    (await agents.admit(caller)).helpers.cancel(session, turnId, caller),
  );
  router.serve(api.read, async ({ session, ...query }, caller) =>
    (await agents.admit(caller)).helpers.reader(session, caller).page(query),
  );
  router.serve(api.follow, async ({ session, ...query }, caller, exchange) => {
    const lines = (await agents.admit(caller)).helpers.reader(session, caller).follow(query);
    // After the head has gone, a failure can only cut the stream, which `pipeline` does.
    await pipeline(lines, exchange.respond("application/x-ndjson")).catch(ignore);
  });
}

function serveSettings(router: Router, agents: Agents): void {
  router.serve(settings.get, async () => ({ ...(await agents.load()).policy.describe(), stopped: [] }));
  router.serve(settings.change, async (change, caller) => {
    const { policy, helpers } = await agents.load();
    await policy.change(change);
    // A provider's arguments may hold a secret.
    caller.note({ ...change, providers: change.providers && Object.keys(change.providers).join() });
    const why = "The machine's owner no longer allows it.";
    const stopped = await helpers.closeUnless((record) => policy.permits(record), why);
    return { ...policy.describe(), stopped };
  });
}

function pick<Whole extends object>(whole: Whole, fields: string[] | undefined): Partial<Whole> {
  return Object.fromEntries(
    Object.entries(whole).filter(([name]) => !fields || fields.includes(name)),
  ) as Partial<Whole>;
}
