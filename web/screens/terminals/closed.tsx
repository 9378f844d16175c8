import type { JSX } from "preact";
import { printable } from "../../../daemon/base/text.js";
import type { Machine } from "../../../daemon/features/machines/api.js";
import { call } from "../../api/connection.js";
import { useQuery } from "../../api/hooks.js";
import { Screen } from "../../components/screen.js";
import { Empty, Loading } from "../../components/states.js";
import { LogView } from "../../terminal/log-view.js";
import type { ReadPage } from "../../terminal/log.js";

const TRANSCRIPT = "GET /v1/terminals/:terminal/transcript";

export function ClosedTerminal({ machine, id }: { machine: Machine; id: string }): JSX.Element {
  const { data, error } = useQuery(TRANSCRIPT, { terminal: id, maxBytes: 4 }, { machine: machine.id });
  const read: ReadPage = (query, signal) =>
    call(TRANSCRIPT, { terminal: id, ...query }, { machine: machine.id, signal });
  return (
    <div class="fills">
      <Screen
        title={`Closed terminal on ${machine.name}`}
        parent="Terminals"
        summary={data && "This is what it printed"}
      >
        {data ? (
          <LogView label="What the terminal printed" read={read} />
        ) : error ? (
          <Empty title="What it printed cannot be shown">
            {printable(error.message)} {printable(error.suggestion)}
          </Empty>
        ) : (
          <Loading />
        )}
      </Screen>
    </div>
  );
}
