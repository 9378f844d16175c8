/** `mesh add`: installing this build on another machine through the system's ssh, and joining it to the fleet. */
import { spawn } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { ignore } from "../../daemon/base/async.js";
import { errnoOf, MeshError } from "../../daemon/base/errors.js";
import { TIMEOUTS } from "../../daemon/base/timeouts.js";
import type { DaemonClient } from "../../daemon/client/client.js";
import { onUserPath } from "../../daemon/control.js";
import type { AddTask, InstallReply } from "../installer/protocol.js";
import { say } from "../output.js";
import type { Build } from "./build.js";
import { withCleanUp } from "./clean-up.js";
import { InstallSession, type Channel } from "./session.js";
import { LOCATE, receiveCommand } from "./target-script.js";

/** The invite travels with the build, which may take long. It is cancelled as soon as the install has ended. */
const INVITE_TTL_SEC = 3600;
const RETRY_MS = 300;
const SSH_FAILED = 255;

export interface AddOptions {
  name?: string;
  role: "member" | "worker";
  /** A shell command to use in place of ssh. */
  ssh?: string;
  service: boolean;
}

export interface Added {
  machineId: string;
  name: string;
  role: string;
  wasInFleet: boolean;
  /** Whether it starts mesh by itself. */
  service: boolean;
  /** What `uname -sr` printed there, over mesh. */
  system: string;
  warnings: string[];
}

export async function addMachine(
  client: DaemonClient,
  host: string,
  build: Build,
  options: AddOptions,
): Promise<Added> {
  const { machines } = await client.call("GET /v1/machines", {});
  const fleet = machines.filter(({ temporary }) => !temporary).map(({ id }) => id);
  const { setting: relay } = await client.call("GET /v1/relay", {});
  const invite = await client.call("POST /v1/invites", { role: options.role, ttlSec: INVITE_TTL_SEC });
  const task = {
    kind: "add",
    code: invite.code,
    fleet,
    relay,
    name: options.name,
    hasService: options.service,
  } as const;
  const { machineId, wasInFleet, service, warnings } = await withCleanUp(
    () => installOverSsh(host, options.ssh, build, task),
    () => client.call("POST /v1/codes/cancel", { code: invite.id }).catch(ignore),
  );
  const system = await runOverMesh(client, machineId, host);
  const { name, role } = await client.call("GET /v1/machines/:machine", { machine: machineId });
  return { machineId, name, role, wasInFleet, service, system, warnings };
}

async function installOverSsh(
  host: string,
  ssh: string | undefined,
  build: Build,
  task: AddTask,
): Promise<Extract<InstallReply, { status: "added" }>> {
  const channel = openSsh(host, ssh);
  try {
    const session = new InstallSession(channel, host, "add_failed");
    await session.examine(LOCATE.login);
    say(`Installing mesh ${build.manifest.version} on ${host}.`);
    const reply = await session.install(build, task);
    // The login ends first, so that a command over mesh then shows that the daemon outlives it.
    const earlyEnd = await channel.ended;
    if (reply?.status !== "added") throw earlyEnd;
    return reply;
  } finally {
    channel.input.end();
  }
}

function openSsh(host: string, command: string | undefined): Channel {
  const args = [host, receiveCommand("mesh-add")];
  const [program = "", ...words] = command === undefined ? ["ssh", "-T"] : commandWords(command);
  // ssh asks for passwords at the terminal itself, and its other messages are for the user too.
  const child = spawn(onUserPath(program), [...words, ...args], { stdio: ["pipe", "pipe", "inherit"] });
  const ended = new Promise<MeshError>((resolve) => {
    const fail = (message: string, suggestion: string): void =>
      resolve(new MeshError("add_failed", message, { suggestion }));
    child.on("error", (error) => fail(`${program} could not be run (${errnoOf(error)}).`, "Install OpenSSH's client."));
    child.on("close", (code, signal) => {
      if (code === SSH_FAILED) {
        fail(
          `ssh could not reach ${host}, or lost it.`,
          `Check that this works, and try again: ${command ?? "ssh"} ${host} true`,
        );
      }
      fail(
        `The install on ${host} ended with ${signal ?? `exit code ${code}`}.`,
        "It needs a POSIX shell, tar and gzip, and room in the home folder. Mend that and try again.",
      );
    });
  });
  return { input: child.stdin, output: child.stdout, ended };
}

/** As git runs GIT_SSH_COMMAND. Windows has no sh, so there it is split into words, which double quotes hold together. */
function commandWords(command: string): string[] {
  if (process.platform !== "win32") return ["/bin/sh", "-c", `${command} "$@"`, "ssh"];
  return (command.match(/("[^"]*"|\S)+/g) ?? []).map((word) => word.replaceAll('"', ""));
}

/** The service has only just taken over, so the link may still be forming. */
async function runOverMesh(client: DaemonClient, machine: string, host: string): Promise<string> {
  let cause = "";
  for (const deadline = performance.now() + TIMEOUTS.restart; performance.now() < deadline; await sleep(RETRY_MS)) {
    try {
      const result = await client.call("POST /v1/machines/:machine/exec", {
        machine,
        command: "uname -sr",
        timeoutSec: 30,
      });
      if (result.exitCode === 0) return result.stdout.trim();
      cause = result.reason ?? result.stderr.trim();
      if (result.status !== "unknown") break;
    } catch (error) {
      const failure = MeshError.from(error);
      cause = failure.message;
      if (!failure.is("machine_offline", "link_lost", "daemon_stopping")) break;
    }
  }
  throw new MeshError("add_failed", `${host} has joined the fleet, but a command over mesh failed there: ${cause}`, {
    suggestion: `See why with: mesh doctor ${machine.slice(0, 12)}`,
  });
}
