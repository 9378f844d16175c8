import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { printable } from "../../../daemon/base/text.js";
import type { Machine } from "../../../daemon/features/machines/api.js";
import { call } from "../../api/connection.js";
import { useQuery } from "../../api/hooks.js";
import { FormDialog, type Closable } from "../../components/dialog.js";
import {
  Field,
  machineOptions,
  SelectField,
  TextField,
  textOf,
  VERBATIM,
  type Option,
} from "../../components/fields.js";
import { shortId, useFleet, useMachine } from "../../fleet.js";
import { href, navigate } from "../../router.js";

export function StartDialog({ first, onClose }: Closable & { first: Machine | undefined }): JSX.Element {
  const { machines } = useFleet();
  const [reference, setReference] = useState(first?.id ?? "local");
  const machine = useMachine(reference);
  // Pressing Start again after a lost reply gives the same job, unless the form has changed.
  const [keys] = useState(new Map<string, string>());
  const system = useQuery("GET /v1/system", {}, { machine: machine?.id, isPaused: !machine?.reachable }).data;
  const cards = (system?.gpus ?? []).map(({ index, model, reservedBy }): Option => [
    index,
    `${index}: ${printable(model)}${reservedBy ? " (reserved)" : ""}`,
  ]);

  async function start(form: FormData): Promise<void> {
    const optional = (name: string): string | undefined => textOf(form, name).trim() || undefined;
    const card = optional("card");
    const request = {
      command: textOf(form, "command"),
      name: optional("name"),
      cwd: optional("cwd"),
      gpuIndex: card === undefined ? undefined : Number(card),
    };
    const idempotencyKey = keys.get(JSON.stringify(request)) ?? crypto.randomUUID();
    keys.set(JSON.stringify(request), idempotencyKey);
    const { jobId } = await call(
      "POST /v1/jobs",
      { ...request, idempotencyKey },
      { machine: machine?.id ?? reference },
    );
    navigate(href(["jobs", machine ? shortId(machine) : reference, jobId]));
  }

  return (
    <FormDialog title="Start a job" submit="Start" onSubmit={start} onClose={onClose}>
      <SelectField
        label="Machine"
        options={machineOptions(machines)}
        value={machine && shortId(machine)}
        onChange={setReference}
      />
      <Field label="Command">
        {(attributes) => <textarea {...attributes} {...VERBATIM} name="command" class="code" rows={3} required />}
      </Field>
      <div class="columns">
        <TextField label="Name" name="name" placeholder="Optional" />
        <TextField label="Folder" name="cwd" placeholder="~" />
      </div>
      {cards.length > 0 && <SelectField label="Reserve a card" name="card" options={[["", "None"], ...cards]} />}
    </FormDialog>
  );
}
