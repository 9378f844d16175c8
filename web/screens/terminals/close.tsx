import type { JSX } from "preact";
import { printable } from "../../../daemon/base/text.js";
import type { Machine } from "../../../daemon/features/machines/api.js";
import type { Terminal } from "../../../daemon/features/terminals/api.js";
import { call } from "../../api/connection.js";
import { ActionButton } from "../../components/action-button.js";
import { DialogButton, FormDialog } from "../../components/dialog.js";
import { navigate } from "../../router.js";

export function titleOf({ name, title }: Terminal): string {
  return printable(name ?? title) || "Terminal";
}

interface Props {
  machine: Machine;
  terminal: Terminal;
  class?: string;
}

/** Asks first, unless the terminal's program has already ended. */
export function CloseButton({ machine, terminal, class: style }: Props): JSX.Element {
  const button = { label: "Close", subject: `${titleOf(terminal)} on ${machine.name}`, class: style };
  async function close(): Promise<void> {
    await call("DELETE /v1/terminals/:terminal", { terminal: terminal.id }, { machine: machine.id });
    navigate("/terminals", { replace: true });
  }
  if (terminal.status !== "running") return <ActionButton {...button} action={close} />;
  return (
    <DialogButton {...button}>
      {(onClose) => (
        <FormDialog title="Close this terminal?" submit="Close it" isDangerous onSubmit={close} onClose={onClose}>
          <p>
            This ends {titleOf(terminal)} on {machine.name} and the programs in it, for everyone who is using it.
          </p>
        </FormDialog>
      )}
    </DialogButton>
  );
}
