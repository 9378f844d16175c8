/** Waits for jobs and prints their logs, through a lost link. */
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { isTransient, RECONNECT_DELAY_MS } from "../daemon/base/retry.js";
import { formatBytes } from "../daemon/base/text.js";
import type { DaemonClient } from "../daemon/client/client.js";
import type { Job, Page, ReadLog } from "../daemon/features/jobs/api.js";
import { Outage } from "./outage.js";
import { printJson, say, write } from "./output.js";

const WAIT_SEC = 40;
const LARGE_PAGE_BYTES = 1024 * 1024;

export interface LogOptions {
  follow?: boolean;
  offset?: number;
  lines?: number;
  json?: boolean;
}

/** Retries through a lost link, once a request has succeeded. */
function retrying(machine: string): <T>(request: () => Promise<T>) => Promise<T> {
  let hasWorked = false;
  return async (request) => {
    const outage = new Outage(machine, (cause) => say(`mesh: ${cause}; the job goes on. Still trying.`));
    for (; ; await sleep(RECONNECT_DELAY_MS)) {
      try {
        const reply = await request();
        hasWorked = true;
        return reply;
      } catch (error) {
        if (!hasWorked || !isTransient(error)) throw error;
        outage.note(error);
      }
    }
  };
}

export async function waitForJob(
  client: DaemonClient,
  machine: string,
  job: string,
  seconds: number,
  includeCommand?: boolean,
): Promise<Job> {
  const ask = retrying(machine);
  const deadline = performance.now() + seconds * 1000;
  for (let waitSec = 0; ;) {
    const found = await ask(() => client.call("GET /v1/jobs/:job", { job, waitSec, includeCommand }, { machine }));
    waitSec = Math.min(WAIT_SEC, Math.round(deadline - performance.now()) / 1000);
    if (found.status !== "running" || waitSec <= 0) return found;
  }
}

export async function printLog(
  read: (query: ReadLog) => Promise<Page>,
  machine: string,
  options: LogOptions,
): Promise<void> {
  const { follow, json } = options;
  const ask = retrying(machine);
  const encoding = json ? ("utf8" as const) : ("base64" as const);
  let { offset: offsetBytes, lines: tailLines } = options;
  for (let waitSec = 0; ; waitSec = follow ? WAIT_SEC : 0) {
    const maxBytes = (offsetBytes === undefined || json) && tailLines === undefined ? undefined : LARGE_PAGE_BYTES;
    const query = { offsetBytes, tailLines, waitSec, encoding, maxBytes };
    const page = await ask(() => read(query));
    if (json) printJson(page, follow ? 0 : 2);
    else {
      const bytes = Buffer.from(page.content, "base64");
      const isShort =
        tailLines === undefined || bytes.toString("latin1").replace(/\n$/, "").split("\n").length < tailLines;
      say(
        offsetBytes === undefined &&
          isShort &&
          page.offsetBytes > 0 &&
          `mesh: The log has ${formatBytes(page.logBytes)}; --offset 0 prints all of it.`,
      );
      say(page.skippedBytes > 0 && `mesh: The log is truncated here: ${formatBytes(page.skippedBytes)} were dropped.`);
      if (!write(process.stdout, bytes)) await once(process.stdout, "drain");
    }
    const hasMore = page.hasMore && (!json || follow);
    if (!hasMore && !(follow && page.status === "running"))
      return say(follow && !json && page.exitCode !== 0 && `mesh: The job ${describeEnd(page)}.`);
    offsetBytes = page.nextOffsetBytes;
    tailLines = undefined;
  }
}

export function describeEnd(job: Pick<Job, "status" | "exitCode"> & { timedOut?: boolean }): string {
  const { status, exitCode, timedOut } = job;
  if (status === "exited") return `exited with ${exitCode}`;
  if (status === "cancelled") return timedOut ? "timed out" : "was cancelled";
  return "vanished with no exit code, so its outcome is unknown";
}
