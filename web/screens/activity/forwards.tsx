import type { JSX } from "preact";
import { plural, printable } from "../../../daemon/base/text.js";
import type { Forward } from "../../../daemon/features/forwards/api.js";
import { call } from "../../api/connection.js";
import { useQuery } from "../../api/hooks.js";
import { POLL_MS } from "../../api/polling.js";
import { ActionButton } from "../../components/action-button.js";
import { Status, Table } from "../../components/display.js";
import { notify } from "../../components/notifications.js";
import { Section } from "../../components/screen.js";
import { Loaded } from "../../components/states.js";

const STATUSES = {
  open: { tone: "good", children: "Open" },
  reconnecting: { tone: "warn", children: "Reconnecting" },
  closed: { tone: "idle", children: "Closed" },
} as const;

export function Forwards(): JSX.Element {
  const answer = useQuery("GET /v1/forwards", {}, { everyMs: POLL_MS });
  return (
    <Section title="Forwards">
      <Loaded answer={answer}>
        {({ forwards }) =>
          forwards.length === 0 ? (
            <p class="muted">
              None is open from this machine. Open one with <code>mesh forward</code>.
            </p>
          ) : (
            <Table label="Forwards" columns={["Listens on", "Leads to", "Status", "Connections", ""]}>
              {forwards.map((forward) => (
                <Row key={forward.id} forward={forward} />
              ))}
            </Table>
          )
        }
      </Loaded>
    </Section>
  );
}

function Row({ forward }: { forward: Forward }): JSX.Element {
  const { id, machine, reverse, listen, destination, status, connections, lastError } = forward;
  async function close(): Promise<void> {
    await call("DELETE /v1/forwards/:forward", { forward: id });
    notify(`Closed the forward on ${listen}.`);
  }
  return (
    <tr>
      <th scope="row">
        {listen}
        <small>{reverse ? machine : "This machine"}</small>
      </th>
      <td>
        {destination}
        <small>{reverse ? "This machine" : machine}</small>
      </td>
      <td>
        <Status {...STATUSES[status]} />
        <small>{lastError && printable(lastError.message)}</small>
      </td>
      <td>{plural(connections, "connection")}</td>
      <td class="buttons">
        <ActionButton label="Close" subject={listen} class="small" action={close} />
      </td>
    </tr>
  );
}
