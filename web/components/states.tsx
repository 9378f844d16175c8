/** What a screen shows when it has no data to show. */
import type { ComponentChildren, JSX } from "preact";
import type { MeshError } from "../../daemon/base/errors.js";
import { printable } from "../../daemon/base/text.js";
import type { Machine } from "../../daemon/features/machines/api.js";
import type { Answers } from "../api/hooks.js";
import type { Answer } from "../api/polling.js";
import { namesOf, shortId } from "../fleet.js";
import { href } from "../router.js";

export function Loading(): JSX.Element {
  return (
    <p class="loading" role="status">
      Loading…
    </p>
  );
}

export function Empty({ title, children }: { title: string; children?: ComponentChildren }): JSX.Element {
  return (
    <div class="empty">
      <strong>{title}</strong>
      {children && <p>{children}</p>}
    </div>
  );
}

export function Failure({ error }: { error: MeshError | undefined }): JSX.Element | null {
  if (!error) return null;
  return (
    <div class="notice bad" role="alert">
      <strong>{printable(error.message)}</strong>
      <p>{printable(error.suggestion)}</p>
    </div>
  );
}

export function Warning({ children }: { children: ComponentChildren }): JSX.Element {
  return <div class="notice warn">{children}</div>;
}

export function Loaded<Data>(props: {
  answer: Answer<Data>;
  children: (data: Data) => ComponentChildren;
}): JSX.Element {
  const { data, error } = props.answer;
  return (
    <>
      <Failure error={error} />
      {data === undefined ? !error && <Loading /> : props.children(data)}
    </>
  );
}

export function Unreachable({ machine }: { machine: Machine }): JSX.Element {
  if (machine.status !== "offline") return <Empty title={`This machine may not drive ${machine.name}`} />;
  return (
    <Empty title={`${machine.name} is offline`}>
      This screen goes on when it is back. <a href={href(["machines", shortId(machine)])}>See why</a>.
    </Empty>
  );
}

/** Names the machines that a list of the whole fleet leaves out, and why. */
export function LeftOut({ machines, answers }: { machines: Machine[]; answers: Answers<unknown> }): JSX.Element {
  const offline = machines.filter(({ status }) => status === "offline");
  return (
    <div class="footnotes">
      {offline.length > 0 && <p>Offline, and so not listed: {namesOf(offline)}.</p>}
      {machines.map(({ id, name, reachable }) => {
        const error = reachable && answers[id]?.error;
        return error && <p key={id}>{printable(`${name} is not listed. ${error.message} ${error.suggestion}`)}</p>;
      })}
    </div>
  );
}
