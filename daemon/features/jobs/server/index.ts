import { messageOf } from "../../../base/errors.js";
import type { Log } from "../../../base/log.js";
import type { JobsOf } from "../../../fleet/membership/grants.js";
import type { Gpus } from "../../../platform/gpus.js";
import type { Launcher } from "../../../platform/launcher.js";
import type { Router } from "../../../rpc/router.js";
import type { Housekeeping } from "../../../state/housekeeping.js";
import * as api from "../api.js";
import { Jobs } from "./jobs.js";

interface Dependencies {
  home: string;
  launcher: Launcher;
  gpus: Gpus;
  housekeeping: Housekeeping;
  log: Log;
}

/** What other parts may ask about jobs. */
export interface JobQueries {
  runningFor: JobsOf;
  holderOf: Jobs["holderOf"];
}

export function serveJobs(router: Router, { home, launcher, gpus, housekeeping, log }: Dependencies): JobQueries {
  const jobs = new Jobs(home, launcher, gpus);
  housekeeping.schedule("jobs", () => jobs.forgetOld());

  router.serve(api.start, (request, caller) => jobs.start(request, caller));
  router.serve(api.list, ({ includeCommand = false, limit }, caller) => jobs.list(caller, includeCommand, limit));
  router.serve(api.status, async ({ job: id, waitSec = 0, includeCommand = false }, caller) => {
    const job = jobs.find(id, caller);
    await job.waitForEnd(waitSec * 1000, caller.signal);
    return job.describe(includeCommand);
  });
  router.serve(api.logs, ({ job, ...range }, caller) => jobs.find(job, caller).page(range, caller.signal));
  router.serve(api.cancel, async ({ job: id }, caller) => {
    const job = jobs.find(id, caller);
    const confirmed = await job.cancel();
    return { ...job.describe(false), confirmed };
  });

  return {
    holderOf: (card) => jobs.holderOf(card),
    runningFor(owners) {
      try {
        return jobs.runningFor(owners);
      } catch (error) {
        // Access ends whether or not the jobs can be listed.
        log.warn({ owners }, `the jobs that were left running could not be listed: ${messageOf(error)}`);
        return [];
      }
    },
  };
}
