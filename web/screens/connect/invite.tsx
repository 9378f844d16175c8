import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { call } from "../../api/connection.js";
import { DialogButton, type Closable } from "../../components/dialog.js";
import { Choice, NumberField, TextField, wordsOf } from "../../components/fields.js";
import { ExpiryField, IssueDialog, type Issued } from "./issue.js";

export function InviteButton({ label }: { label: string }): JSX.Element {
  return (
    <DialogButton label={label} class="primary">
      {(onClose) => <InviteDialog onClose={onClose} />}
    </DialogButton>
  );
}

function InviteDialog({ onClose }: Closable): JSX.Element {
  const [role, setRole] = useState<"member" | "worker">("member");
  const [ephemeral, setEphemeral] = useState(false);

  async function issue(form: FormData): Promise<Issued> {
    const terms = { ttlSec: Number(form.get("ttlSec")), uses: Number(form.get("uses")), tags: wordsOf(form, "tags") };
    const { id, code } = await call("POST /v1/invites", { role, ephemeral, ...terms });
    const warning = "Keep it secret. Whoever uses it gets a shell on every machine of this fleet.";
    const instructions = "Run this on the other machine, or paste it into that machine's own page.";
    return { id, code, command: "mesh join", instructions, warning: role === "member" ? warning : undefined };
  }

  return (
    <IssueDialog noun="invite" title="Invite a machine" issue={issue} onClose={onClose}>
      <fieldset>
        <legend>It joins as a</legend>
        <Choice
          group="role"
          label="Member"
          hint="It gets a shell on every machine, and every member gets one on it."
          checked={role === "member"}
          onChange={() => setRole("member")}
        />
        <Choice
          group="role"
          label="Worker"
          hint="Members can drive it, and it can drive nothing."
          checked={role === "worker"}
          onChange={() => setRole("worker")}
        />
      </fieldset>
      <div class="columns">
        <ExpiryField />
        <NumberField label="Number of machines" name="uses" defaultValue="1" />
      </div>
      <TextField label="Tags" name="tags" placeholder="Optional, such as gpu, ci" />
      <Choice
        label="Ephemeral"
        hint="It leaves the fleet when it stops, or after an hour away."
        checked={ephemeral}
        onChange={setEphemeral}
      />
    </IssueDialog>
  );
}
