import { MeshError } from "../../daemon/base/errors.js";
import { DaemonClient } from "../../daemon/client/client.js";
import type { OpenTerminal } from "../../daemon/features/terminals/api.js";
import { machineOfTerminal, TERMINAL_ID } from "../../daemon/features/terminals/frames.js";
import { say } from "../output.js";
import { localExitCode, TIMED_OUT } from "../remote-command.js";
import { Attachment, type Target } from "./attachment.js";
import { Console } from "./console.js";
import type { Predict } from "./prediction/local-echo.js";

interface Options {
  predict?: Predict;
  timeoutSec?: number;
  /** Without it, a lost link is waited for until the person gives up. */
  reconnectSec?: number;
}

/** Opens a terminal and attaches to it. Returns the exit code. */
export async function openAndAttach(
  machine: string,
  request: OpenTerminal,
  { predict, timeoutSec, reconnectSec }: Options = {},
): Promise<number> {
  const client = new DaemonClient();
  const console = new Console(predict);
  // What is typed while the terminal opens is meant for it, Ctrl-C included.
  console.take();
  // The target may not know an unusual terminal type, and a later viewer may have another.
  const colour = process.env.COLORTERM ? { COLORTERM: process.env.COLORTERM } : undefined;
  const body = { ...request, ...console.size, env: { ...colour, ...request.env }, kind: "person" as const };
  const id = await open(client, machine, body).catch((error: unknown) => {
    console.restore();
    throw error;
  });
  let hasTimedOut = false;
  const timeOut = (): void => {
    hasTimedOut = true;
    void close(client, machine, id);
  };
  const deadline = timeoutSec && setTimeout(timeOut, timeoutSec * 1000);
  const target = { machine, terminal: id, label: machine, reconnectSec, name: request.name };
  const exitCode = await attach(client, console, target, 0)
    .catch((error: unknown) => (hasTimedOut ? TIMED_OUT : Promise.reject(error as Error)))
    .finally(() => clearTimeout(deadline));
  if (hasTimedOut) say(`mesh: The command timed out after ${timeoutSec} s, and was ended.`);
  return hasTimedOut ? TIMED_OUT : (exitCode ?? (request.command === undefined ? 0 : 255));
}

/** The same for one command, whose first word becomes the title. */
export function runInTerminal(
  machine: string,
  request: OpenTerminal & { command: string },
  options?: Options,
): Promise<number> {
  return openAndAttach(machine, { ...request, title: request.command.split(" ", 1).join().slice(0, 200) }, options);
}

export async function attachTo(id: string, predict: Predict, name?: string): Promise<number> {
  const client = new DaemonClient();
  const console = new Console(predict);
  const machine = await client.call("GET /v1/machines/:machine", { machine: machineOfTerminal(id) });
  console.take();
  return (
    (await attach(client, console, { machine: machine.id, terminal: id, label: machine.name, name }, undefined)) ?? 0
  );
}

/** Undefined when the person detached. */
async function attach(
  client: DaemonClient,
  console: Console,
  target: Target & { name?: string },
  sequence: number | undefined,
): Promise<number | undefined> {
  const ending = await new Attachment(client, console, target, sequence).run();
  if (!ending) {
    const which = target.name === undefined ? target.terminal : `${target.label}:${target.name}`;
    say("", `Detached. It is still running; to go back: mesh terminal attach ${which}`);
    return undefined;
  }
  // Whoever opened it has seen all of it, so there is nothing to keep.
  if (sequence === 0) await close(client, target.machine, target.terminal);
  return localExitCode(ending.exitCode);
}

async function open(client: DaemonClient, machine: string, request: OpenTerminal): Promise<string> {
  const { id } = await client.callUnchecked("POST /v1/terminals", request, { machine });
  if (typeof id === "string" && TERMINAL_ID.test(id)) return id;
  throw new MeshError("bad_reply", "The other machine's reply is malformed: it has no terminal id.");
}

async function close(client: DaemonClient, machine: string, terminal: string): Promise<void> {
  await client
    .callUnchecked("DELETE /v1/terminals/:terminal", { terminal }, { machine, signal: AbortSignal.timeout(5000) })
    .catch(() => {});
}
