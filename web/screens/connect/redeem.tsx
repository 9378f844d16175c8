/** Joining hands this machine over and trusting does not, so a pasted code never decides which is done. */
import type { JSX } from "preact";
import { call } from "../../api/connection.js";
import { listCapabilities } from "../../components/capabilities.js";
import { DialogButton, FormDialog } from "../../components/dialog.js";
import { Field, textOf, VERBATIM } from "../../components/fields.js";
import { notify } from "../../components/notifications.js";
import { Warning } from "../../components/states.js";
import { navigate } from "../../router.js";

export function JoinButton(): JSX.Element {
  async function join(form: FormData): Promise<void> {
    const joined = await call("POST /v1/join", { code: textOf(form, "code") });
    if (joined.alreadyJoined) return notify("This machine is already in that fleet.");
    const { invitedBy, role, name, wantedName, controlledBy, guests, warnings } = joined;
    navigate("/machines");
    notify(`Joined ${invitedBy}'s fleet as the ${role} ${name}.`, [
      `Now in full control of this machine: ${controlledBy.join(", ")}, and any member added later.`,
      ...(wantedName === null ? [] : [`The name ${wantedName} was taken.`]),
      ...(guests.length > 0 ? [`Guests here (${guests.join(", ")}) could reach the fleet through this machine.`] : []),
      ...warnings,
    ]);
  }
  return (
    <DialogButton label="Join with an invite">
      {(onClose) => (
        <FormDialog title="Join a fleet" submit="Join" onSubmit={join} onClose={onClose}>
          <CodeField label="Invite" />
          <Warning>
            Every member of that fleet gets full control of this machine. Join only a fleet of your own.
          </Warning>
        </FormDialog>
      )}
    </DialogButton>
  );
}

export function TrustButton(): JSX.Element {
  async function trust(form: FormData): Promise<void> {
    const { name, capabilities, warnings, ...bounds } = await call("POST /v1/trust", { code: textOf(form, "code") });
    navigate("/machines");
    notify(`Added ${name} for a while, with: ${listCapabilities(capabilities, bounds)}.`, warnings);
  }
  return (
    <DialogButton label="Use a friend's code">
      {(onClose) => (
        <FormDialog title="Drive a friend's machine" submit="Trust" onSubmit={trust} onClose={onClose}>
          <p>Their machine joins your list for a while. It cannot drive or see yours.</p>
          <CodeField label="Connection code" />
        </FormDialog>
      )}
    </DialogButton>
  );
}

function CodeField({ label }: { label: string }): JSX.Element {
  return (
    <Field label={label}>
      {(attributes) => (
        <textarea {...attributes} {...VERBATIM} name="code" class="code" rows={3} placeholder="mesh1-…" required />
      )}
    </Field>
  );
}
