/** A session's program, on pipes or on a pseudo-terminal. */
import { Readable, Writable } from "node:stream";
import { ignore } from "../../../base/async.js";
import { MeshError, messageOf } from "../../../base/errors.js";
import type { Launch, Launched } from "../../../platform/launch.js";
import { endGroup, endTree } from "../../../platform/process-tree.js";
import { identify, isOwnProcess, signalGroup } from "../../../platform/processes.js";
import { spawnCommand } from "../../../platform/spawn.js";
import type { Resize } from "../api.js";
import { sttySettings } from "./terminal-modes.js";

/** Between the polite signal and the forceful one. */
const KILL_GRACE_MS = 1000;

/**
 * Runs on the terminal before the program. If stty refuses one setting it sets none, so they are then tried singly.
 * The dot says that the modes are in force: input that came sooner would be echoed and edited by the wrong ones.
 */
const SET_UP_TERMINAL = `
set -f
{
  [ -z "$1" ] || command -p stty $1 || printf '%s\\n' "$1" | while read -r one; do command -p stty $one </dev/tty; done
  export SSH_TTY="$(command -p tty)"
} 2>/dev/null
shift
printf .
exec "$@"`;

export interface Program extends Omit<Launched, "isSudo"> {
  resize(size: Resize): void;
  signal(name: NodeJS.Signals): void;
  /** What sshd does when its client goes. */
  hangUp(): void;
  kill(): Promise<unknown>;
}

export async function startOnPipes(launch: Launch): Promise<Program> {
  const { pid, stdin, stdout, stderr, ended } = await spawnCommand(launch, false);
  for (const pipe of [stdin, stdout, stderr]) pipe?.on("error", ignore);
  const hasEnded = watchEnd(ended);
  // A group can outlive its leader. A process that has the leader's pid after that is a stranger, as is its group.
  const isOurs = (): boolean => !hasEnded() || !isOwnProcess(pid);
  void ended.then(() => stdin.destroy());
  return {
    pid,
    stdin,
    stdout,
    stderr,
    ended,
    resize: ignore,
    signal: (name) => isOurs() && signalGroup(pid, name),
    hangUp() {
      stdout.destroy();
      stderr?.destroy();
    },
    kill: async () => isOurs() && (await endGroup(pid, KILL_GRACE_MS)),
  };
}

export async function startOnTerminal(launch: Launch, size: Resize, modes: [number, number][]): Promise<Program> {
  const { Pty } = await import("../../../platform/pty.js").catch((error: unknown) => {
    const cause = messageOf(error).split("\n", 1).join();
    throw new MeshError("unsupported_platform", `Terminals have no build for this system: ${cause}`, {
      suggestion: "Connect without a terminal: ssh -T",
    });
  });
  const isWindows = process.platform === "win32";
  const args = ["-c", SET_UP_TERMINAL, "sh", sttySettings(modes).join("\n"), launch.program, ...launch.args];
  let isSetUp = isWindows;
  const stdout = new Readable({ read: () => pty.setPaused(false) });
  const stdin = new Writable({ write: (bytes: Buffer, _encoding, done) => pty.write(bytes, done) }).on("error", ignore);
  const onOutput = (bytes: Buffer): void => {
    if (!stdout.push(isSetUp ? bytes : bytes.subarray(1)) && !stdout.destroyed) pty.setPaused(true);
    if (!isSetUp) stdin.uncork();
    isSetUp = true;
  };
  if (!isSetUp) stdin.cork();

  let pty: InstanceType<typeof Pty>;
  try {
    pty = new Pty(isWindows ? launch : { ...launch, program: "/bin/sh", args }, size, onOutput);
  } catch (error) {
    throw new MeshError("spawn_failed", `Could not open a terminal: ${messageOf(error)}`);
  }
  pty.keepFromChildren();
  await pty.started;
  const { pid, ended } = pty;
  const leader = identify(pid);
  const hasEnded = watchEnd(ended);
  void ended.then(() => stdout.push(null));
  return {
    pid,
    stdin,
    stdout,
    stderr: undefined,
    ended,
    resize: ({ cols, rows }) => pty.resize(cols, rows),
    signal: (name) => hasEnded() || signalGroup(pid, name),
    hangUp: () => hasEnded() || pty.hangUp(),
    kill: () => endTree({ leader }, "SIGHUP", KILL_GRACE_MS),
  };
}

function watchEnd(ended: Promise<unknown>): () => boolean {
  let hasEnded = false;
  void ended.then(() => (hasEnded = true));
  return () => hasEnded;
}
