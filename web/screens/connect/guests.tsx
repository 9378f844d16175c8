import type { JSX } from "preact";
import type { Guest } from "../../../daemon/features/machines/api.js";
import { call } from "../../api/connection.js";
import { ActionButton } from "../../components/action-button.js";
import { listCapabilities } from "../../components/capabilities.js";
import { DialogButton } from "../../components/dialog.js";
import { Badge, Status, Table, TimeLeft } from "../../components/display.js";
import { Section } from "../../components/screen.js";
import { Empty } from "../../components/states.js";
import { shortId, useFleet } from "../../fleet.js";
import { href } from "../../router.js";
import { BlockDialog, NarrowDialog } from "../machines/access.js";
import { reportRemoval } from "../machines/remove.js";

export function Guests(): JSX.Element {
  const { guests } = useFleet();
  return (
    <Section title="Guests">
      {guests.length === 0 ? (
        <Empty title="No guest can drive this machine" />
      ) : (
        <Table label="Guests" columns={["Guest", "May use", "Time left", ""]}>
          {guests.map((guest) => (
            <Row key={guest.id} guest={guest} />
          ))}
        </Table>
      )}
    </Section>
  );
}

function Row({ guest }: { guest: Guest }): JSX.Element {
  const { id, name, status, blocked, allowedHere, lapsesAt } = guest;
  const end = (): Promise<void> => call("DELETE /v1/machines/:machine", { machine: id }).then(reportRemoval);
  const Change = blocked ? BlockDialog : NarrowDialog;
  return (
    <tr>
      <th scope="row">
        {name} {blocked && <Badge tone="bad">Blocked</Badge>}
        <small>
          <Status tone={status === "online" ? "good" : "idle"}>{status === "online" ? "Online" : "Offline"}</Status>
        </small>
      </th>
      <td>{listCapabilities(allowedHere, guest)}</td>
      <td>
        <TimeLeft until={lapsesAt} />
        <small>if it stays idle</small>
      </td>
      <td class="buttons">
        <a class="button small" href={href(["activity"], { machine: shortId(guest) })} aria-label={`Activity: ${name}`}>
          Activity
        </a>
        <DialogButton label={blocked ? "Unblock" : "Narrow"} subject={name} class="small">
          {(onClose) => <Change machine={guest} onClose={onClose} />}
        </DialogButton>
        <ActionButton label="End access" subject={name} class="small destructive" action={end} />
      </td>
    </tr>
  );
}
