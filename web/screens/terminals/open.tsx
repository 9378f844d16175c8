import type { JSX } from "preact";
import { MeshError } from "../../../daemon/base/errors.js";
import type { Machine } from "../../../daemon/features/machines/api.js";
import { call } from "../../api/connection.js";
import { useQuery } from "../../api/hooks.js";
import { ActionButton } from "../../components/action-button.js";
import { shortId } from "../../fleet.js";
import { href, navigate } from "../../router.js";

/** Terminals that this tab has opened, and not yet shown. */
export const unseen = new Set<string>();

export async function openShell(machine: Machine): Promise<void> {
  const request = { kind: "person", env: { COLORTERM: "truecolor" } } as const;
  const { id } = await call("POST /v1/terminals", request, { machine: machine.id });
  // A terminal's id names its machine. Another's would send our keystrokes there.
  if (!id.startsWith(shortId(machine))) throw new MeshError("bad_reply", `${machine.name} named another's terminal.`);
  unseen.add(id);
  navigate(href(["terminals", id], { mode: "type" }));
}

/** Only a host knows what it allows today, and it may have given no more than a port or a folder. So it is asked. */
export function ShellButton({ machine, class: style }: { machine: Machine; class: string }): JSX.Element | null {
  const { data } = useQuery("GET /v1/terminals", {}, { machine: machine.id, isPaused: !machine.temporary });
  if (machine.temporary && !data) return null;
  return <ActionButton label="Open a shell" subject={machine.name} class={style} action={() => openShell(machine)} />;
}
