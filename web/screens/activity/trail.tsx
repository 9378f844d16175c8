import type { JSX } from "preact";
import { useMemo, useState } from "preact/hooks";
import { printable } from "../../../daemon/base/text.js";
import type { AuditEntry } from "../../../daemon/features/audit/api.js";
import { Status, Table, type Tone } from "../../components/display.js";
import { machineOptions, SelectField, type Option } from "../../components/fields.js";
import { Section } from "../../components/screen.js";
import { Empty, Loaded } from "../../components/states.js";
import { shortId, useFleet } from "../../fleet.js";
import { href, setQuery } from "../../router.js";
import { MAX_ENTRIES, useTrail, type Source } from "./use-trail.js";

const CLIENTS: Option[] = [
  ["", "Any client"],
  ["cli", "Command line (cli)"],
  ["ssh", "ssh"],
  ["mcp", "Agents (mcp)"],
  ["web", "This page (web)"],
  ["rest", "Programs (rest)"],
];
const TONES = new Map<string, Tone>([
  ["ok", "good"],
  ["started", "busy"],
  ["refused", "bad"],
  ["failed", "bad"],
]);
/** No machine can have this name. */
const OUTGOING = "@others";
/** The subject is named, and a terminal's link leads to its transcript. */
const UNLISTED = ["subjectId", "transcript"];
const TIME = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const DAY = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric" });

export function Trail({ query }: { query: URLSearchParams }): JSX.Element {
  const { machines, guests } = useFleet();
  const machine = query.get("machine") ?? undefined;
  const client = query.get("client") ?? undefined;
  const on = query.get("on") ?? undefined;
  const source: Source = !on
    ? { name: "own" }
    : on === OUTGOING
      ? { name: "outgoing" }
      : { name: "remote", machine: on };
  const [isPaused, setPaused] = useState(false);
  const answer = useTrail(source, { machine, client }, isPaused);
  const others = machines.filter(({ isLocal, temporary }) => !isLocal && !temporary);
  const callers = [...machines, ...guests].map((one): Option => [shortId(one), one.name]);
  return (
    <Section title="Audit trail">
      <div class="filters">
        <SelectField
          label="Done on"
          options={including(on, [["", "This machine"], [OUTGOING, "Others, from here"], ...machineOptions(others)])}
          value={on ?? ""}
          onChange={(value) => setQuery({ on: value })}
        />
        <SelectField
          label={on === OUTGOING ? "Done to" : "Done by"}
          options={including(machine, [["", "Any machine"], ...new Map(callers)])}
          value={machine ?? ""}
          onChange={(value) => setQuery({ machine: value })}
        />
        <SelectField
          label="Client"
          options={including(client, CLIENTS)}
          value={client ?? ""}
          onChange={(value) => setQuery({ client: value })}
        />
        <button class="last" onClick={() => setPaused(!isPaused)}>
          {isPaused ? "Resume" : "Pause"}
        </button>
      </div>
      <Loaded answer={answer}>
        {(entries) =>
          entries.length === 0 ? (
            <Empty title="No entries match">New ones appear here as they are made.</Empty>
          ) : (
            <Table
              label="Audit trail, newest first"
              class="trail"
              columns={["Time", "Who", "Action", "Outcome", "Details"]}
            >
              {entries.map((entry) => (
                <Row key={entry} entry={entry} />
              ))}
            </Table>
          )
        }
      </Loaded>
      {answer.data?.length === MAX_ENTRIES && (
        <p class="footnotes">
          These are the newest {MAX_ENTRIES}. <code>mesh audit</code> reads older ones.
        </p>
      )}
    </Section>
  );
}

/** The trail outlives trust, so a filter may name a machine that is no longer listed. */
function including(value: string | undefined, options: Option[]): Option[] {
  return value === undefined || options.some(([known]) => known === value) ? options : [...options, [value, value]];
}

function Row({ entry }: { entry: AuditEntry }): JSX.Element {
  return useMemo(() => {
    const { time, machine, client, on, action, outcome, detail } = entry;
    const date = new Date(time);
    const facts = Object.entries(detail).filter(([name, value]) => value !== null && !UNLISTED.includes(name));
    const tone = detail.exitCode === 0 ? "good" : (TONES.get(outcome) ?? "idle");
    return (
      <tr>
        <td class="muted">
          <time dateTime={time}>
            {date.toDateString() !== new Date().toDateString() && DAY.format(date)} {TIME.format(date)}
          </time>
        </td>
        <td>
          {printable(machine)} <span class="muted">{printable(client ?? "")}</span>
        </td>
        <th scope="row">
          {printable(action)} {on && <span class="muted">on {printable(on)}</span>}
        </th>
        <td>
          <Status tone={tone}>{printable(outcome)}</Status>
        </td>
        <td class="details">
          {facts.map(([name, value]) => (
            <span key={name}>
              <span class="muted">{printable(name)}</span> <Value name={name} value={value} />{" "}
            </span>
          ))}
        </td>
      </tr>
    );
  }, [entry]);
}

function Value({ name, value }: { name: string; value: unknown }): JSX.Element {
  const text = printable(typeof value === "string" ? value : JSON.stringify(value));
  const isTerminal = name === "terminal" && /^[0-9a-f-]+$/.test(text);
  return <code>{isTerminal ? <a href={href(["terminals", text])}>{text}</a> : text}</code>;
}
