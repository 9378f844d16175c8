import type { Command } from "commander";
import { MeshError } from "../../daemon/base/errors.js";
import { plural } from "../../daemon/base/text.js";
import { DaemonClient } from "../../daemon/client/client.js";
import { endsWithDaemon, ensureDaemon, runDaemon, stopDaemon, updateCurrent } from "../../daemon/control.js";
import type { DaemonStatus } from "../../daemon/features/daemon/api.js";
import { define, defineReport } from "../arguments.js";
import { report, reportFailure, say, warn } from "../output.js";

const NAME_OPTION = ["--name <name>", "this machine's name (its hostname at first)"] as const;

export function register(program: Command): void {
  const client = new DaemonClient();

  defineReport(program, "up", "start this machine's daemon in the background", "mesh up --name laptop")
    .option(...NAME_OPTION)
    .action(async ({ name }: { name?: string }) => {
      const wasStarted = await ensureDaemon(client.home, { name });
      if (wasStarted) updateCurrent(client.home);
      report(await statusAs(client, name), (status) => describe(status, wasStarted));
    });

  defineReport(program, "down", "stop the daemon", "mesh down")
    .option("--force", "even from a command that came over mesh, which cuts this machine off")
    .action(async ({ force }: { force?: boolean }) => {
      if (!force && endsWithDaemon(client.home)) {
        throw new MeshError(
          "not_permitted",
          "This command came over mesh, and would end with the daemon: nothing could start it again.",
          {
            suggestion: "To restart it, run: mesh restart. To stop it until someone starts it here: mesh down --force",
          },
        );
      }
      const wasRunning = await stopDaemon(client.home);
      report({ ok: true, wasRunning }, () => say(wasRunning ? "mesh is down." : "mesh was not running."));
    });

  define(program, "daemon", "run the daemon in the foreground", "mesh daemon --name atlas")
    .option(...NAME_OPTION)
    .action(({ name }: { name?: string }) =>
      runDaemon(client.home, name, async () => describe(await statusAs(client, name), true))
        // A start that failed halfway has left things open, which would keep this process and its lock alive.
        .catch((error: unknown) => process.exit(reportFailure(error, 1))),
    );
}

/** For the commands that start the daemon by themselves. */
export async function upIfNeeded(client: DaemonClient, name?: string): Promise<void> {
  const wasStarted = await ensureDaemon(client.home, { name });
  if (!wasStarted && name === undefined) return;
  const status = await statusAs(client, name);
  if (wasStarted) say(`Started mesh on this machine, as ${status.name}.`, publicRelayNotice(status));
}

/** The daemon's status, once the machine has the name that was asked for. */
async function statusAs(client: DaemonClient, name: string | undefined): Promise<DaemonStatus> {
  const status = await client.call("GET /v1/daemon", {});
  if (name === undefined || name === status.name) return status;
  try {
    return { ...status, ...(await client.call("PATCH /v1/machines/:machine", { machine: "local", name })) };
  } catch (error) {
    // A service that passes --name at every start must come up even when its fleet has named it otherwise.
    const { code, message } = error as { code?: string; message: string };
    if (code === "invalid_argument") throw error;
    return { ...status, warnings: [...status.warnings, `This machine keeps the name ${status.name}. ${message}`] };
  }
}

function describe(status: DaemonStatus, wasStarted: boolean): void {
  say(
    `mesh is ${wasStarted ? "up" : "already up"} as ${status.name} (${status.id.slice(0, 12)}).`,
    publicRelayNotice(status),
  );
  warn(status.warnings);
  if (status.role === "removed") return;
  say(
    status.fleetSize > 1
      ? `Its fleet has ${plural(status.fleetSize, "machine")}. Next: mesh ls`
      : "Next: run mesh invite here, then mesh join CODE on another machine.",
  );
}

function publicRelayNotice({ usesPublicRelays }: DaemonStatus): string | false {
  return (
    usesPublicRelays &&
    "It uses iroh's public relays and discovery to get through NATs; to opt out, set MESH_RELAY to fleet or off."
  );
}
