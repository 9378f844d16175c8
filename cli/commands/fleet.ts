import type { Command } from "commander";
import type { Capability } from "../../daemon/base/capabilities.js";
import { plural } from "../../daemon/base/text.js";
import { DaemonClient, type InputAt, type OutputAt } from "../../daemon/client/client.js";
import { isSelector, selectMachines } from "../../daemon/client/many.js";
import type { LeftJob } from "../../daemon/features/machines/api.js";
import { defineReport, parseCapabilities, parseList } from "../arguments.js";
import { report, say, warn } from "../output.js";

type Removal = OutputAt<"DELETE /v1/machines/:machine">;

export function register(program: Command): void {
  const client = new DaemonClient();

  defineReport(
    program,
    "remove <machine>",
    "remove a machine for good, or end temporary trust",
    "mesh remove old-laptop",
  )
    .option("--with-admitted", "also remove the machines that it admitted, and those that they did")
    .option("--dry-run", "only say who would go")
    .action(async (machine: string, { withAdmitted, dryRun }: { withAdmitted?: boolean; dryRun?: boolean }) => {
      report(
        await client.call("DELETE /v1/machines/:machine", { machine, withAdmitted, dryRun }),
        dryRun ? describePlan : describeRemoval,
      );
    });

  defineReport(program, "rename <machine> <name>", "rename a machine", "mesh rename local laptop").action(
    async (machine: string, name: string) => {
      const renamed = await client.call("PATCH /v1/machines/:machine", { machine, name });
      report(renamed, () => say(`${machine} is now ${renamed.name}.`));
    },
  );

  for (const [verb, field, summary] of [
    ["tag", "add", "give a machine tags, so that @TAG selects it"],
    ["untag", "remove", "take tags from a machine"],
  ] as const) {
    defineReport(program, verb, summary, `mesh ${verb} atlas gpu`)
      .argument("<machines>")
      .argument("<tags...>", "one or more", parseList)
      .action(async (typed: string, tags: string[]) => {
        const results = [];
        for (const { id } of await selectMachines(client, typed)) {
          results.push(await client.call("PATCH /v1/machines/:machine/tags", { machine: id, [field]: tags }));
        }
        const lines = results.map(({ name, tags }) => `Tags of ${name}: ${tags.join(", ") || "none"}.`);
        report(isSelector(typed) ? { results } : results[0], () => say(...lines));
      });
  }

  defineReport(program, "leave", "leave the fleet and start afresh with a new key", "mesh leave")
    .option("--copy", "this state folder is a copy of another machine's: keep that one in the fleet")
    .action(async ({ copy }: { copy?: boolean }) => {
      report(await client.call("POST /v1/leave", { copy }), ({ id, formerName, told, notYetTold }) =>
        say(
          `This machine is now a fleet of one, with a new key (${id.slice(0, 12)}).`,
          told.length > 0 && `Told: ${names(told)}.${notYetTold.length > 0 ? " They will tell the rest." : ""}`,
          told.length === 0 &&
            notYetTold.length > 0 &&
            `Warning: none of ${names(notYetTold)} could be told. On a member, run: mesh remove ${formerName}`,
        ),
      );
    });

  async function setAccess(
    machine: string,
    body: Omit<InputAt<"PATCH /v1/access/:machine">, "machine">,
  ): Promise<void> {
    report(await client.call("PATCH /v1/access/:machine", { machine, ...body }), (access) => {
      const mayUse = access.capabilities.join(", ") || "nothing";
      say(
        access.blocked
          ? `${access.name} is blocked on this machine.`
          : `On this machine, ${access.name} may use: ${mayUse}.`,
      );
      sayJobs(access.jobsLeftRunning);
      warn(access.warnings);
    });
  }

  defineReport(program, "allow", "replace what a machine may do on this one", "mesh allow laptop exec,files.read")
    .argument("<machine>")
    .argument(
      "<capabilities...>",
      "a list, in which default and none also work",
      (text, earlier: Capability[] = []) => [...earlier, ...parseCapabilities(text)],
    )
    .action((machine: string, capabilities: Capability[]) => setAccess(machine, { capabilities }));

  defineReport(program, "block <machine>", "refuse a machine's requests on this one", "mesh block laptop").action(
    (machine: string) => setAccess(machine, { blocked: true }),
  );

  defineReport(program, "unblock <machine>", "lift a block", "mesh unblock laptop").action((machine: string) =>
    setAccess(machine, { blocked: false }),
  );
}

function describePlan({ removed, temporary, admitted, notYetTold, jobsLeftRunning }: Removal): void {
  say(
    temporary
      ? `Would end the temporary trust with ${names(removed)}.`
      : `Would remove ${names(removed)} from the fleet, for good.`,
    admitted.length > 0 &&
      `It admitted, itself or through others: ${names(admitted)}. They would stay, unless you add --with-admitted.`,
    notYetTold.length > 0 && `Offline, and so open to it until they hear: ${names(notYetTold)}.`,
    jobsLeftRunning.length > 0 && `Its ${plural(jobsLeftRunning.length, "job")} on this machine would go on running.`,
    "Nothing was changed.",
  );
}

function describeRemoval({ removed, temporary, admitted, notYetTold, jobsLeftRunning }: Removal): void {
  say(
    temporary
      ? `Ended the temporary trust with ${names(removed)}.`
      : `Removed ${names(removed)} from the fleet, for good.`,
    admitted.length > 0 &&
      `It had admitted, itself or through others: ${names(admitted)}. They stay; remove any that you do not know.`,
    notYetTold.length > 0 && `Not yet told, and open to it until they meet a machine that knows: ${names(notYetTold)}.`,
  );
  sayJobs(jobsLeftRunning);
}

function sayJobs(jobs: LeftJob[]): void {
  for (const { machine, jobId, name } of jobs) {
    say(
      `It left a job running on ${machine}${name ? ` (${name})` : ""}. To end it: mesh job cancel ${machine} ${jobId}`,
    );
  }
}

function names(machines: { name: string }[]): string {
  return machines.map(({ name }) => name).join(", ");
}
