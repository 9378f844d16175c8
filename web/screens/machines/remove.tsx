import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { plural } from "../../../daemon/base/text.js";
import type { Machine } from "../../../daemon/features/machines/api.js";
import { call, type OutputAt } from "../../api/connection.js";
import { useQuery } from "../../api/hooks.js";
import { FormDialog, type Closable } from "../../components/dialog.js";
import { Choice } from "../../components/fields.js";
import { notify } from "../../components/notifications.js";
import { Loaded, Warning } from "../../components/states.js";
import { namesOf } from "../../fleet.js";
import { navigate } from "../../router.js";
import { describeLeftJobs } from "./access.js";

export function reportRemoval(removal: OutputAt<"DELETE /v1/machines/:machine">): void {
  const { removed, temporary, notYetTold, jobsLeftRunning } = removal;
  const untold = `Not yet told, and open to it until they meet a machine that knows: ${namesOf(notYetTold)}.`;
  notify(temporary ? `Ended the temporary trust with ${namesOf(removed)}.` : `Removed ${namesOf(removed)}.`, [
    ...(notYetTold.length > 0 ? [untold] : []),
    ...describeLeftJobs(jobsLeftRunning),
  ]);
}

export function RemoveDialog({ machine, onClose }: Closable & { machine: Machine }): JSX.Element {
  const [withAdmitted, setWithAdmitted] = useState(false);
  const plan = useQuery("DELETE /v1/machines/:machine", { machine: machine.id, dryRun: true });
  async function remove(): Promise<void> {
    const removal = await call("DELETE /v1/machines/:machine", { machine: machine.id, withAdmitted });
    navigate("/machines");
    reportRemoval(removal);
  }
  const form = { title: `Remove ${machine.name}?`, submit: "Remove", isDisabled: !plan.data };
  return (
    <FormDialog {...form} isDangerous onSubmit={remove} onClose={onClose}>
      <Loaded answer={plan}>
        {({ temporary, admitted, notYetTold, jobsLeftRunning }) => (
          <>
            <p>
              {temporary
                ? "This ends the temporary trust. To reach that machine again, you will need a new connection code."
                : "It will lose its access to every machine of the fleet, and they to it. This cannot be undone: " +
                  "to come back, it needs a new key and a new invite."}
            </p>
            {jobsLeftRunning.length > 0 && (
              <p>Its {plural(jobsLeftRunning.length, "job")} on this machine will go on running.</p>
            )}
            {admitted.length > 0 && (
              <Choice
                label="Also remove the machines that it admitted"
                hint={namesOf(admitted)}
                checked={withAdmitted}
                onChange={setWithAdmitted}
              />
            )}
            {notYetTold.length > 0 && (
              <Warning>Offline, and so open to it until they hear: {namesOf(notYetTold)}.</Warning>
            )}
          </>
        )}
      </Loaded>
    </FormDialog>
  );
}
