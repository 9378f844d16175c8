/** What another machine, or a guest, may do on this one. */
import type { JSX } from "preact";
import { useState } from "preact/hooks";
import type { Guest, LeftJob } from "../../../daemon/features/machines/api.js";
import { call } from "../../api/connection.js";
import { CapabilityPicker, isWholeAccount, listCapabilities } from "../../components/capabilities.js";
import { FormDialog, type Closable } from "../../components/dialog.js";
import { notify } from "../../components/notifications.js";
import { Warning } from "../../components/states.js";

type Props = Closable & { machine: Pick<Guest, "id" | "name" | "blocked" | "allowedHere" | "folder" | "port"> };

export function describeLeftJobs(jobs: LeftJob[]): string[] {
  return jobs.map(
    ({ machine, jobId, name }) => `Its job ${name ?? jobId} still runs on ${machine}. Cancel it in Jobs.`,
  );
}

export function NarrowDialog({ machine, onClose }: Props): JSX.Element {
  const [capabilities, setCapabilities] = useState(machine.allowedHere);
  async function save(): Promise<void> {
    const access = await call("PATCH /v1/access/:machine", { machine: machine.id, capabilities });
    notify(
      `On this machine, ${access.name} may use: ${listCapabilities(access.capabilities, machine)}.`,
      access.warnings,
    );
  }
  return (
    <FormDialog title={`What ${machine.name} may do here`} submit="Save" onSubmit={save} onClose={onClose}>
      <p>This applies on this machine only. Whatever you take away ends at once, except jobs that are running.</p>
      <CapabilityPicker legend="It may" value={capabilities} onChange={setCapabilities} />
      {isWholeAccount(capabilities, machine) && <Warning>That amounts to your whole account on this machine.</Warning>}
    </FormDialog>
  );
}

export function BlockDialog({ machine, onClose }: Props): JSX.Element {
  const [willBlock] = useState(!machine.blocked);
  const verb = willBlock ? "Block" : "Unblock";
  async function save(): Promise<void> {
    const { name, warnings, jobsLeftRunning } = await call("PATCH /v1/access/:machine", {
      machine: machine.id,
      blocked: willBlock,
    });
    notify(`${verb}ed ${name} on this machine.`, [...warnings, ...describeLeftJobs(jobsLeftRunning)]);
  }
  return (
    <FormDialog
      title={`${verb} ${machine.name}?`}
      submit={verb}
      isDangerous={willBlock}
      onSubmit={save}
      onClose={onClose}
    >
      <p>
        {willBlock
          ? "This machine will refuse its requests, and end its commands, terminals and forwards here. Its jobs go on. " +
            "It stays in the fleet, and can still drive the other machines. You can unblock it at any time."
          : `On this machine, it will again be able to use: ${listCapabilities(machine.allowedHere, machine)}.`}
      </p>
    </FormDialog>
  );
}
