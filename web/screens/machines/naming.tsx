import type { JSX } from "preact";
import type { Machine } from "../../../daemon/features/machines/api.js";
import { call } from "../../api/connection.js";
import { FormDialog, type Closable } from "../../components/dialog.js";
import { TextField, textOf, wordsOf } from "../../components/fields.js";
import { notify } from "../../components/notifications.js";

type Props = Closable & { machine: Machine };

export function RenameDialog({ machine, onClose }: Props): JSX.Element {
  async function rename(form: FormData): Promise<void> {
    const { name } = await call("PATCH /v1/machines/:machine", { machine: machine.id, name: textOf(form, "name") });
    notify(`${machine.name} is now ${name}.`);
  }
  return (
    <FormDialog title={`Rename ${machine.name}`} submit="Rename" onSubmit={rename} onClose={onClose}>
      <p>
        {machine.temporary ? "Only this machine will use the new name." : "The whole fleet will use the new name."}{" "}
        Commands and scripts that use the old one will no longer find it.
      </p>
      <TextField label="Name" name="name" defaultValue={machine.name} required />
    </FormDialog>
  );
}

export function TagDialog({ machine, onClose }: Props): JSX.Element {
  async function save(form: FormData): Promise<void> {
    const wanted = wordsOf(form, "tags").map((tag) => tag.replace(/^@/, "").toLowerCase());
    const add = wanted.filter((tag) => !machine.tags.includes(tag));
    const remove = machine.tags.filter((tag) => !wanted.includes(tag));
    if (add.length + remove.length === 0) return;
    await call("PATCH /v1/machines/:machine/tags", { machine: machine.id, add, remove });
    notify(`Changed the tags of ${machine.name}.`);
  }
  return (
    <FormDialog title={`Tags of ${machine.name}`} submit="Save" onSubmit={save} onClose={onClose}>
      <p>
        A command for <code>@TAG</code> will run on every machine that has the tag. The whole fleet sees tags, and they
        grant nothing.
      </p>
      <TextField label="Tags" name="tags" defaultValue={machine.tags.join(", ")} hint="Separate them with commas." />
    </FormDialog>
  );
}
