import type { Gate } from "../../../rpc/gate.js";
import type { Services } from "../../../services/services.js";

export function mountJobRoutes(gate: Gate, { jobs }: Services): void {
  gate.route("POST /v1/jobs", ({ body, caller }) => jobs.start(body, caller));
  gate.route("GET /v1/jobs", ({ query: { includeCommand = false, limit }, caller }) =>
    jobs.list(caller, includeCommand, limit),
  );
  gate.route("GET /v1/jobs/:job", async ({ params, query, caller }) => {
    const job = jobs.find(params.job, caller);
    await job.waitForEnd((query.waitSec ?? 0) * 1000, caller.signal);
    return job.describe(false);
  });
  gate.route("GET /v1/jobs/:job/logs", ({ params, query, caller }) =>
    jobs.find(params.job, caller).page(query, caller.signal),
  );
  gate.route("POST /v1/jobs/:job/cancel", async ({ params, caller }) => {
    const job = jobs.find(params.job, caller);
    const confirmed = await job.cancel();
    return { ...job.describe(false), confirmed };
  });
}
