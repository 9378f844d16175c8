/** What the dialogs for an invite and for a connection code have in common. */
import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";
import { useQuery } from "../../api/hooks.js";
import { POLL_MS } from "../../api/polling.js";
import { Command } from "../../components/copy.js";
import { Dialog, FormDialog, type Closable } from "../../components/dialog.js";
import { SelectField } from "../../components/fields.js";
import { Warning } from "../../components/states.js";
import { CodeStatus, issuedHere, usersOf } from "./codes.js";

export interface Issued {
  id: string;
  code: string;
  /** What the other side runs. */
  command: string;
  instructions: string;
  warning?: string;
}

interface Props extends Closable {
  noun: string;
  title: string;
  issue: (form: FormData) => Promise<Issued>;
  children: ComponentChildren;
}

export function IssueDialog({ noun, title, issue, onClose, children }: Props): JSX.Element {
  const [issued, setIssued] = useState<Issued>();
  if (issued) return <IssuedDialog title={`Your ${noun}`} issued={issued} onClose={onClose} />;
  async function submit(form: FormData): Promise<void> {
    const made = await issue(form);
    issuedHere.set(made.id, made.code);
    setIssued(made);
  }
  return (
    <FormDialog title={title} submit={`Make the ${noun}`} onSubmit={submit} staysOpen onClose={onClose}>
      {children}
    </FormDialog>
  );
}

function IssuedDialog({ title, issued, onClose }: Closable & { title: string; issued: Issued }): JSX.Element {
  const { id, code, command, instructions, warning } = issued;
  const summary = useQuery("GET /v1/codes", {}, { everyMs: POLL_MS }).data?.codes.find((other) => other.id === id);
  return (
    <Dialog title={title} onClose={onClose}>
      <p>{instructions}</p>
      <Command text={`${command} ${code}`} />
      {warning && <Warning>{warning}</Warning>}
      <div class="toolbar">
        <div>
          {summary && <CodeStatus code={summary} />}{" "}
          <span role="status">{summary?.usedBy && `by ${usersOf(summary)}`}</span>
        </div>
        <button class="primary" onClick={onClose}>
          Done
        </button>
      </div>
    </Dialog>
  );
}

export function ExpiryField(): JSX.Element {
  return (
    <SelectField
      label="Must be used within"
      name="ttlSec"
      options={[
        [8 * 60, "8 minutes"],
        [3600, "1 hour"],
        [86_400, "1 day"],
        [7 * 86_400, "7 days"],
      ]}
    />
  );
}
