import type { JSX } from "preact";
import { formatDuration, printable } from "../../../daemon/base/text.js";
import type { Job } from "../../../daemon/features/jobs/api.js";
import type { Machine } from "../../../daemon/features/machines/api.js";
import { call } from "../../api/connection.js";
import { DialogButton, FormDialog } from "../../components/dialog.js";
import { Status } from "../../components/display.js";
import { notify } from "../../components/notifications.js";

/** The most that the page lists. */
export const MAX_JOBS = 300;

export function nameOf({ name, jobId }: Job): string {
  return printable(name ?? jobId);
}

export function JobStatus({ job: { status, exitCode, signal, timedOut } }: { job: Job }): JSX.Element {
  if (status === "running") return <Status tone="busy">Running</Status>;
  if (status === "cancelled") return <Status tone="idle">{timedOut ? "Timed out" : "Cancelled"}</Status>;
  if (status === "unknown") return <Status tone="warn">Vanished</Status>;
  if (exitCode === 0) return <Status tone="good">Succeeded</Status>;
  return <Status tone="bad">{signal ? `Killed by ${printable(signal)}` : `Failed with ${exitCode}`}</Status>;
}

export function durationOf({ startedAt, endedAt }: Job): string | undefined {
  return endedAt ? `Ran for ${formatDuration(Date.parse(endedAt) - Date.parse(startedAt))}` : undefined;
}

export function CancelButton({
  machine,
  job,
  class: style,
}: {
  machine: Machine;
  job: Job;
  class?: string;
}): JSX.Element {
  async function cancel(): Promise<void> {
    const { status, confirmed } = await call("POST /v1/jobs/:job/cancel", { job: job.jobId }, { machine: machine.id });
    const doubt = `Not all of its processes were seen to end. Check on ${machine.name}.`;
    if (status === "exited") notify(`${nameOf(job)} had already ended.`);
    else notify(confirmed ? `Cancelled ${nameOf(job)}.` : `Told ${nameOf(job)} to end.`, confirmed ? [] : [doubt]);
  }
  return (
    <DialogButton label="Cancel job" subject={nameOf(job)} class={style}>
      {(onClose) => (
        <FormDialog
          title={`Cancel ${nameOf(job)}?`}
          submit="End the job"
          isDangerous
          onSubmit={cancel}
          onClose={onClose}
        >
          <p>
            The job and all that it started on {machine.name} are asked to end, and killed 5 seconds later. Its log
            stays.
          </p>
        </FormDialog>
      )}
    </DialogButton>
  );
}
