import type { JSX } from "preact";
import type { CodeSummary } from "../../../daemon/fleet/pairing/api.js";
import { call } from "../../api/connection.js";
import { useQuery } from "../../api/hooks.js";
import { POLL_MS } from "../../api/polling.js";
import { ActionButton } from "../../components/action-button.js";
import { CopyButton } from "../../components/copy.js";
import { Ago, Status, Table, TimeLeft } from "../../components/display.js";
import { Section } from "../../components/screen.js";
import { Empty, Loaded } from "../../components/states.js";

const FINISHED_SHOWN = 20;

/** The text of each code that this tab has made, by id. The daemon keeps only a hash. */
export const issuedHere = new Map<string, string>();

export function Codes(): JSX.Element {
  const answer = useQuery("GET /v1/codes", {}, { everyMs: POLL_MS });
  const newest = answer.data?.codes.toReversed() ?? [];
  const shown = newest.filter(({ status }, index) => status === "unused" || index < FINISHED_SHOWN);
  return (
    <Section title="Invites and codes">
      <Loaded answer={answer}>
        {() =>
          shown.length === 0 ? (
            <Empty title="None has been made on this machine" />
          ) : (
            <Table label="Invites and codes" columns={["Code", "Status", "Used by", "Made", ""]}>
              {shown.map((code) => (
                <Row key={code.id} code={code} />
              ))}
            </Table>
          )
        }
      </Loaded>
    </Section>
  );
}

function Row({ code }: { code: CodeSummary }): JSX.Element {
  const { id, kind, status, createdAt } = code;
  const text = issuedHere.get(id);
  return (
    <tr>
      <th scope="row">
        {kind === "invite" ? "Invite" : "Connection code"} <code class="muted">{id}</code>
      </th>
      <td>
        <CodeStatus code={code} />
      </td>
      <td>{usersOf(code)}</td>
      <td class="muted">
        <Ago time={createdAt} />
      </td>
      <td class="buttons">
        {status === "unused" && text && <CopyButton text={text} />}
        {status === "unused" && (
          <ActionButton
            label="Cancel"
            subject={id}
            class="small"
            action={() => call("POST /v1/codes/cancel", { code: id })}
          />
        )}
      </td>
    </tr>
  );
}

export function usersOf({ usedBy, used }: CodeSummary): string {
  if (!usedBy) return "";
  return used > 1 ? `${usedBy.name} and ${used - 1} more` : usedBy.name;
}

export function CodeStatus({ code: { status, expiresAt, uses, used } }: { code: CodeSummary }): JSX.Element {
  if (status === "used") return <Status tone="good">Used</Status>;
  if (status !== "unused") return <Status tone="idle">{status === "expired" ? "Expired" : "Cancelled"}</Status>;
  return (
    <Status tone="busy">
      Expires in <TimeLeft until={expiresAt} />
      {uses > 1 && `, ${used} of ${uses} used`}
    </Status>
  );
}
