import type { JSX } from "preact";
import { printable } from "../../../daemon/base/text.js";
import type { Machine } from "../../../daemon/features/machines/api.js";
import type { Terminal } from "../../../daemon/features/terminals/api.js";
import { useQueryOnEach } from "../../api/hooks.js";
import { DialogButton, FormDialog, type Closable } from "../../components/dialog.js";
import { Ago, Badge, Status, Table } from "../../components/display.js";
import { machineOptions, SelectField, textOf } from "../../components/fields.js";
import { Screen } from "../../components/screen.js";
import { Empty, LeftOut, Loading } from "../../components/states.js";
import { shortId, useFleet } from "../../fleet.js";
import { href } from "../../router.js";
import { CloseButton, titleOf } from "./close.js";
import { openShell } from "./open.js";

const MAX_ROWS = 200;

export function TerminalsScreen(): JSX.Element {
  const { machines } = useFleet();
  const reachable = machines.filter((machine) => machine.reachable);
  const ids = reachable.map(({ id }) => id);
  const answers = useQueryOnEach("GET /v1/terminals", {}, ids);
  const isRunning = ({ terminal }: { terminal: Terminal }): number => Number(terminal.status === "running");
  const rows = reachable
    .flatMap((machine) => {
      const { data, error } = answers[machine.id] ?? {};
      return error ? [] : (data?.sessions.map((terminal) => ({ machine, terminal })) ?? []);
    })
    // An id that names another machine would send our keystrokes there.
    .filter(({ machine, terminal }) => terminal.id.startsWith(shortId(machine)))
    .sort((a, b) => isRunning(b) - isRunning(a) || b.terminal.createdAt.localeCompare(a.terminal.createdAt));
  const allowing = reachable.filter(({ id }) => answers[id]?.error?.status !== 403);
  const open = (
    <DialogButton label="Open a shell" class="primary">
      {(onClose) => <OpenDialog machines={allowing} onClose={onClose} />}
    </DialogButton>
  );
  return (
    <Screen title="Terminals" summary="Open on any machine, by you, a guest or an agent" actions={open}>
      {rows.length > 0 ? (
        <Table label="Terminals" columns={["Terminal", "Machine", "Opened by", "Status", ""]}>
          {rows.slice(0, MAX_ROWS).map((row) => (
            <Row key={row.terminal.id} {...row} />
          ))}
        </Table>
      ) : ids.every((id) => answers[id]) ? (
        <Empty title="No terminals are open">A shell that you open keeps running when you leave this page.</Empty>
      ) : (
        <Loading />
      )}
      {rows.length > MAX_ROWS && <p class="footnotes">{rows.length - MAX_ROWS} older ones are not listed.</p>}
      <LeftOut machines={machines} answers={answers} />
    </Screen>
  );
}

function Row({ machine, terminal }: { machine: Machine; terminal: Terminal }): JSX.Element {
  const { id, cwd, kind, status, exitCode, openedBy, createdAt } = terminal;
  const isGuest = useFleet().guests.some(({ name }) => machine.isLocal && name === openedBy);
  const title = titleOf(terminal);
  const link = (label: string, mode?: string): JSX.Element => (
    <a
      class="button small"
      href={href(["terminals", id], { mode })}
      aria-label={`${label}: ${title} on ${machine.name}`}
    >
      {label}
    </a>
  );
  return (
    <tr>
      <th scope="row" class="wide">
        <span class="clipped">{title}</span>
        <small class="clipped">{printable(cwd)}</small>
      </th>
      <td>{machine.name}</td>
      <td>
        {printable(openedBy)} {kind === "agent" && <Badge>Agent</Badge>} {isGuest && <Badge tone="warn">Guest</Badge>}
        <small>
          <Ago time={createdAt} />
        </small>
      </td>
      <td>
        <Status tone={status === "running" ? "good" : "idle"}>
          {{ running: "Running", exited: `Exited with ${exitCode}`, unknown: "Unknown" }[status]}
        </Status>
      </td>
      <td class="buttons">
        {link(status === "running" ? "Watch" : "View")}
        {status === "running" && link("Type", "type")}
        <CloseButton machine={machine} terminal={terminal} class="small" />
      </td>
    </tr>
  );
}

function OpenDialog({ machines, onClose }: Closable & { machines: Machine[] }): JSX.Element {
  async function open(form: FormData): Promise<void> {
    const machine = machines.find((candidate) => shortId(candidate) === textOf(form, "machine"));
    if (machine) await openShell(machine);
  }
  return (
    <FormDialog title="Open a shell" submit="Open" onSubmit={open} onClose={onClose}>
      <SelectField label="Machine" name="machine" options={machineOptions(machines)} />
    </FormDialog>
  );
}
