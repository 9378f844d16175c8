import { MeshError } from "../../daemon/base/errors.js";
import { DaemonClient } from "../../daemon/client/client.js";
import type { OpenTerminal } from "../../daemon/features/terminals/api.js";
import { listTerminals, nameOf } from "./names.js";
import type { Predict } from "./prediction/local-echo.js";
import { attachTo, openAndAttach } from "./session.js";

/** Attaches to the running terminal of this name, or opens it. Returns the exit code. */
export async function openByName(
  machine: string,
  name: string,
  request: OpenTerminal,
  predict: Predict,
): Promise<number> {
  async function findRunning(): Promise<string | undefined> {
    const { sessions } = await listTerminals(new DaemonClient(), machine);
    return sessions.find((terminal) => terminal.status === "running" && nameOf(terminal) === name)?.id;
  }

  const running = await findRunning();
  if (running) return attachTo(running, predict, name);
  return openAndAttach(machine, { ...request, name }, { predict }).catch(async (error: unknown) => {
    const failure = MeshError.from(error);
    if (failure.details?.feature === "terminal-names")
      return openAndAttach(machine, { ...request, title: name }, { predict });
    // Someone else opened it in the same instant.
    const theirs = failure.is("name_taken") && (await findRunning());
    if (theirs) return attachTo(theirs, predict, name);
    throw failure;
  });
}
