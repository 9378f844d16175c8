import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { InvalidArgumentError, Option, type Command } from "commander";
import { MeshError } from "../../daemon/base/errors.js";
import { VERSION } from "../../daemon/base/version.js";
import { DaemonClient } from "../../daemon/client/client.js";
import { selectMachines, type MachineResult, type Selected } from "../../daemon/client/many.js";
import { defineReport } from "../arguments.js";
import type { AddOptions } from "../deploy/add.js";
import type { Build } from "../deploy/build.js";
import { withCleanUp } from "../deploy/clean-up.js";
import type { Upgraded } from "../deploy/upgrade.js";
import { print, report, say, warn } from "../output.js";
import { restartLocal } from "../restart.js";
import { upIfNeeded } from "./daemon.js";
import { reportEach } from "./restart.js";

export function register(program: Command): void {
  const client = new DaemonClient();

  defineReport(
    program,
    "add",
    "install mesh on a machine through ssh, and add it to this fleet",
    "mesh add ubuntu@203.0.113.7",
  )
    .argument("<host>", "[USER@]HOST, as ssh takes it", parseHost)
    .option("--name <name>", "its name (default: its hostname)")
    .addOption(
      new Option("--role <role>", "a worker is driven but cannot drive")
        .choices(["member", "worker"])
        .default("member"),
    )
    .option("--ssh <command>", "what to run in place of ssh, such as 'ssh -p 2222'")
    .option("--no-service", "do not install its login service")
    .action(async (host: string, options: AddOptions) => {
      await upIfNeeded(client);
      const { addMachine } = await import("../deploy/add.js");
      const added = await withBuild(undefined, (build) => addMachine(client, host, build, options));
      report(added, ({ name, role, wasInFleet, system, warnings }) => {
        warn(warnings);
        print(
          `${wasInFleet ? "Already in the fleet" : "Added"}: the ${role} ${name}. Over mesh, it says that it runs ${system}.`,
        );
        say(`Next: mesh shell ${name}`);
      });
    });

  defineReport(
    program,
    "upgrade <machines>",
    "send this build to machines, one at a time, and restart them",
    "mesh upgrade @all",
  )
    .option("--package <file>", "send this file from npm pack instead")
    .action(async (typed: string, { package: file }: { package?: string }) => {
      const machines = await selectMachines(client, typed);
      const results = await withBuild(file, (build) => upgradeInTurn(client, machines, build, file === undefined));
      reportEach(typed, results);
    });
}

/** This machine goes last, since the others are reached through it. */
async function upgradeInTurn(
  client: DaemonClient,
  machines: Selected[],
  build: Build,
  isOwnBuild: boolean,
): Promise<MachineResult<Upgraded>[]> {
  const { upgradeMachine } = await import("../deploy/upgrade.js");
  const own = await client.call("GET /v1/daemon", {});
  const upgradeOwn = async (): Promise<Upgraded> => {
    if (own.version !== VERSION) await restartLocal(client);
    return { status: own.version === VERSION ? "unchanged" : "upgraded", version: VERSION, warnings: [] };
  };
  const results: MachineResult<Upgraded>[] = [];
  for (const selected of machines.toSorted((a, b) => Number(a.id === own.id) - Number(b.id === own.id))) {
    const machine = selected.name;
    // A machine that cannot be sent a build says nothing against this one.
    const failed = results.find(({ error }) => error && !error.is("unsupported_platform"));
    try {
      if (failed)
        throw new MeshError("upgrade_failed", `It was left as it is, since ${failed.machine} failed.`, {
          suggestion: "",
        });
      say(`Upgrading ${machine} to mesh ${build.manifest.version}.`);
      const result = await (isOwnBuild && selected.id === own.id
        ? upgradeOwn()
        : upgradeMachine(client, selected, build));
      say(`${machine} ${result.status === "upgraded" ? "now runs" : "already runs"} this build.`);
      warn(result.warnings);
      results.push({ machine, ...result });
    } catch (error) {
      results.push({ machine, error: MeshError.from(error) });
    }
  }
  return results;
}

async function withBuild<T>(file: string | undefined, work: (build: Build) => Promise<T>): Promise<T> {
  const { openBuild } = await import("../deploy/build.js");
  const scratch = mkdtempSync(join(tmpdir(), "mesh-build-"));
  return withCleanUp(
    () => work(openBuild(scratch, file)),
    () => rmSync(scratch, { recursive: true, force: true }),
  );
}

function parseHost(text: string): string {
  const [, port] = /^[^:]+:(\d+)$/.exec(text) ?? [];
  if (port) throw new InvalidArgumentError(`Give the port to ssh, with: --ssh 'ssh -p ${port}'`);
  if (/^[^\s-]\S*$/.test(text)) return text;
  throw new InvalidArgumentError("Give [USER@]HOST. Options for ssh go in --ssh.");
}
