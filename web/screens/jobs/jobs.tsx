import type { JSX } from "preact";
import { plural, printable } from "../../../daemon/base/text.js";
import type { Job } from "../../../daemon/features/jobs/api.js";
import type { Machine } from "../../../daemon/features/machines/api.js";
import { useQueryOnEach } from "../../api/hooks.js";
import { DialogButton } from "../../components/dialog.js";
import { Ago, Table } from "../../components/display.js";
import { machineOptions, SelectField } from "../../components/fields.js";
import { Screen } from "../../components/screen.js";
import { Empty, LeftOut, Loading, Unreachable } from "../../components/states.js";
import { shortId, useFleet, useMachine } from "../../fleet.js";
import { href, setQuery } from "../../router.js";
import { CancelButton, durationOf, JobStatus, MAX_JOBS, nameOf } from "./parts.js";
import { StartDialog } from "./start.js";

/** From each machine, however many there are. */
const MIN_JOBS = 20;
const MAX_COMMAND_SHOWN = 200;

export function JobsScreen({ query }: { query: URLSearchParams }): JSX.Element {
  const all = useFleet().machines;
  const only = useMachine(query.get("machine") ?? undefined);
  const machines = only ? [only] : all;
  const reachable = machines.filter((machine) => machine.reachable);
  const ids = reachable.map(({ id }) => id);
  const limit = Math.max(Math.floor(MAX_JOBS / machines.length), MIN_JOBS);
  const answers = useQueryOnEach("GET /v1/jobs", { includeCommand: true, limit }, ids);
  const lists = reachable.flatMap((machine) => {
    const { data, error } = answers[machine.id] ?? {};
    return data && !error ? { machine, ...data } : [];
  });
  const isRunning = ({ job }: { job: Job }): number => Number(job.status === "running");
  const rows = lists
    .flatMap(({ machine, jobs }) => jobs.map((job) => ({ machine, job })))
    .sort((a, b) => isRunning(b) - isRunning(a) || b.job.startedAt.localeCompare(a.job.startedAt));
  const omitted = lists.reduce((sum, list) => sum + list.omitted, Math.max(rows.length - MAX_JOBS, 0));
  const start = (
    <DialogButton label="Start a job" class="primary">
      {(onClose) => <StartDialog first={only} onClose={onClose} />}
    </DialogButton>
  );
  return (
    <Screen title="Jobs" summary="Running, or finished in the last week" actions={start}>
      <div class="filters">
        <SelectField
          label="Machine"
          options={[["", "All machines"], ...machineOptions(all)]}
          value={only ? shortId(only) : ""}
          onChange={(machine) => setQuery({ machine })}
        />
      </div>
      {only && !only.reachable ? (
        <Unreachable machine={only} />
      ) : rows.length > 0 ? (
        <Table label="Jobs" columns={["Job", "Machine", "Status", "Started", ""]}>
          {rows.slice(0, MAX_JOBS).map((row) => (
            <Row key={row.machine.id + row.job.jobId} {...row} />
          ))}
        </Table>
      ) : ids.every((id) => answers[id]) ? (
        <Empty title="No jobs">A job is a command that runs by itself and keeps a log, whoever disconnects.</Empty>
      ) : (
        <Loading />
      )}
      {omitted > 0 && (
        <p class="footnotes">
          Not listed: {plural(omitted, "older job")}.{" "}
          {only ? "mesh job ls lists all." : "Choose a machine to see more."}
        </p>
      )}
      <LeftOut machines={machines} answers={answers} />
    </Screen>
  );
}

function Row({ machine, job }: { machine: Machine; job: Job }): JSX.Element {
  return (
    <tr>
      <th scope="row" class="wide">
        <a class="clipped" href={href(["jobs", shortId(machine), job.jobId])}>
          {nameOf(job)}
        </a>
        <small class="clipped code">
          {printable(job.command?.slice(0, MAX_COMMAND_SHOWN).replace(/\s+/g, " ") ?? "")}
        </small>
      </th>
      <td>
        {machine.name}
        <small>{job.gpuIndex !== null && `Card ${job.gpuIndex}`}</small>
      </td>
      <td>
        <JobStatus job={job} />
        <small>{durationOf(job)}</small>
      </td>
      <td>
        <Ago time={job.startedAt} />
        <small>by {printable(job.startedBy)}</small>
      </td>
      <td class="buttons">{job.status === "running" && <CancelButton machine={machine} job={job} class="small" />}</td>
    </tr>
  );
}
