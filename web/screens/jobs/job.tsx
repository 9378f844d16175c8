import type { JSX } from "preact";
import { printable } from "../../../daemon/base/text.js";
import type { Job } from "../../../daemon/features/jobs/api.js";
import type { Machine } from "../../../daemon/features/machines/api.js";
import { call } from "../../api/connection.js";
import { useQuery } from "../../api/hooks.js";
import { POLL_MS } from "../../api/polling.js";
import { Ago } from "../../components/display.js";
import { Missing, Screen } from "../../components/screen.js";
import { Failure, Loading, Unreachable } from "../../components/states.js";
import { useMachine } from "../../fleet.js";
import { LogView } from "../../terminal/log-view.js";
import type { ReadPage } from "../../terminal/log.js";
import { CancelButton, durationOf, JobStatus, MAX_JOBS, nameOf } from "./parts.js";

export function JobScreen({ reference, job: id }: { reference: string; job: string }): JSX.Element {
  const machine = useMachine(reference);
  const options = { machine: machine?.id, everyMs: POLL_MS, isPaused: !machine };
  const { data: job, error } = useQuery("GET /v1/jobs/:job", { job: id }, options);
  if (!machine) return <Missing what="machine" />;
  if (!job) {
    return (
      <Screen title={`Job on ${machine.name}`} parent="Jobs">
        {!machine.reachable ? <Unreachable machine={machine} /> : error ? <Failure error={error} /> : <Loading />}
      </Screen>
    );
  }
  const summary = (
    <>
      <span role="status">{error ? "Its status is not known now" : <JobStatus job={job} />}</span>
      <span>
        Started <Ago time={job.startedAt} /> by {printable(job.startedBy)}
      </span>
      {job.endedAt && <span>{durationOf(job)}</span>}
    </>
  );
  const read: ReadPage = (query, signal) =>
    call("GET /v1/jobs/:job/logs", { job: id, ...query }, { machine: machine.id, signal });
  const actions = job.status === "running" && <CancelButton machine={machine} job={job} />;
  return (
    <div class="fills">
      <Screen title={`${nameOf(job)} on ${machine.name}`} parent="Jobs" summary={summary} actions={actions}>
        <CommandLine machine={machine} job={job} />
        <LogView label={`The log of ${nameOf(job)}`} read={read} />
      </Screen>
    </div>
  );
}

/** Only the list of jobs has their commands. */
function CommandLine({ machine, job }: { machine: Machine; job: Job }): JSX.Element {
  const { data } = useQuery("GET /v1/jobs", { includeCommand: true, limit: MAX_JOBS }, { machine: machine.id });
  const command = data?.jobs.find(({ jobId }) => jobId === job.jobId)?.command;
  return (
    <pre class="job-command" tabIndex={0}>
      <span class="muted">{printable(job.cwd)} $</span> {command?.split("\n").map(printable).join("\n")}
    </pre>
  );
}
