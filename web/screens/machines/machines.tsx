import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { plural, printable } from "../../../daemon/base/text.js";
import type { Machine } from "../../../daemon/features/machines/api.js";
import { useQuery } from "../../api/hooks.js";
import { POLL_MS } from "../../api/polling.js";
import { Table } from "../../components/display.js";
import { VERBATIM } from "../../components/fields.js";
import { Screen } from "../../components/screen.js";
import { Empty, Warning } from "../../components/states.js";
import { shortId, useFleet } from "../../fleet.js";
import { href, setQuery } from "../../router.js";
import { InviteButton } from "../connect/invite.js";
import { ShellButton } from "../terminals/open.js";
import { Badges, CardMeter, describePath, LoadMeter, MachineStatus, needsDiagnosis, platformOf } from "./parts.js";

/** A shorter list is read at a glance. */
const SEARCH_FROM = 8;

export function MachinesScreen({ query }: { query: URLSearchParams }): JSX.Element {
  const { machines, warnings } = useFleet();
  const search = query.get("search") ?? "";
  const shown = machines.filter((machine) => fits(machine, search));
  const online = machines.filter(({ status }) => status === "online").length;
  const isAlone = machines.length === 1;
  return (
    <Screen
      title="Machines"
      summary={`${plural(machines.length, "machine")}, ${online} online`}
      actions={!isAlone && <InviteButton label="Add a machine" />}
    >
      {warnings.map((warning) => (
        <Warning key={warning}>{printable(warning)}</Warning>
      ))}
      {(machines.length >= SEARCH_FROM || search) && (
        <input
          type="search"
          class="search"
          aria-label="Search machines"
          placeholder="Search by name, tag, status or system"
          value={search}
          onInput={(event) => setQuery({ search: event.currentTarget.value })}
          {...VERBATIM}
        />
      )}
      {shown.length === 0 ? (
        <Empty title="No machine matches" />
      ) : (
        <Table label="Machines" class="machines" columns={["Machine", "Status", "System", "Load", "Cards", ""]}>
          {shown.map((machine) => (
            <Row key={machine.id} machine={machine} />
          ))}
        </Table>
      )}
      {isAlone && <SecondMachine />}
    </Screen>
  );
}

function fits(machine: Machine, search: string): boolean {
  const { name, tags, status, role, path } = machine;
  const text = [name, ...tags.map((tag) => `@${tag}`), status, role, path, platformOf(machine)].join(" ").toLowerCase();
  return search.split(/\s+/).every((word) => text.includes(word.toLowerCase()));
}

function Row({ machine }: { machine: Machine }): JSX.Element {
  const row = useRef<HTMLTableRowElement>(null);
  const [isInView, setInView] = useState(false);
  useEffect(() => {
    const observer = new IntersectionObserver((entries) => setInView(entries.at(-1)?.isIntersecting ?? false));
    if (row.current) observer.observe(row.current);
    return () => observer.disconnect();
  }, []);
  // Asking a friend's machine counts as use, and would keep the access from lapsing.
  const everyMs = machine.temporary ? undefined : POLL_MS;
  const isPaused = !isInView || !machine.reachable;
  const { data, error } = useQuery("GET /v1/system", {}, { machine: machine.id, everyMs, isPaused });
  const system = machine.reachable && !error ? data : undefined;
  const page = href(["machines", shortId(machine)]);
  return (
    <tr ref={row}>
      <th scope="row">
        <a href={page}>{machine.name}</a>
        <Badges machine={machine} />
      </th>
      <td>
        <MachineStatus machine={machine} />
        <small>
          {describePath(machine)}{" "}
          {needsDiagnosis(machine) && (
            <a href={page} aria-label={`Why is ${machine.name} ${machine.path ? "relayed" : "offline"}?`}>
              Why?
            </a>
          )}
        </small>
      </td>
      <td>
        {platformOf(machine)}
        <small>{machine.version && `mesh ${printable(machine.version)}`}</small>
      </td>
      <td>
        {system && <LoadMeter system={system} />}
        {machine.reachable && error && <small>{error.status === 403 ? "Not allowed" : "No answer"}</small>}
      </td>
      <td>
        {system?.gpus.map((card) => <CardMeter key={card.index} card={card} />) ??
          (machine.gpus.length > 0 && <small>{plural(machine.gpus.length, "card")}</small>)}
      </td>
      <td class="buttons">{machine.reachable && <ShellButton machine={machine} class="small" />}</td>
    </tr>
  );
}

function SecondMachine(): JSX.Element {
  return (
    <section class="card welcome">
      <h2>Add a second machine</h2>
      <ol>
        <li>Install mesh on the other machine.</li>
        <li>Make an invite here.</li>
        <li>
          On the other machine, run <code>mesh join</code> with that invite. It appears here at once.
        </li>
      </ol>
      <div class="actions">
        <InviteButton label="Make an invite" />
        <a class="button" href="/connect">
          I have a code
        </a>
      </div>
    </section>
  );
}
