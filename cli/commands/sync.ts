import { Option, type Command } from "commander";
import { formatBytes, plural } from "../../daemon/base/text.js";
import { DaemonClient } from "../../daemon/client/client.js";
import type { Change, StartTransfer, Transfer } from "../../daemon/features/transfers/api.js";
import { collect, defineReport } from "../arguments.js";
import { parseLocations, type Location } from "../locations.js";
import { print, report, say } from "../output.js";
import { describeFailures, runTransfer, warnOfMissingColon } from "./copy.js";

interface Options {
  delete?: boolean;
  dryRun?: boolean;
  checksum?: boolean;
  ignore: boolean;
  exclude?: string[];
  verbose?: boolean;
  json?: boolean;
}

export function register(program: Command): void {
  const example = "mesh sync --delete proj atlas:proj";
  defineReport(program, "sync <source> <dest>", "make a folder on any machine match another", example)
    .usage("[options] [MACHINE:]SRC [MACHINES:]DEST")
    .option("--delete", "remove what SRC lacks, except what is ignored or excluded")
    .option("-n, --dry-run", "list every change, and make none")
    .option("-c, --checksum", "compare contents, and not sizes and times")
    .option("--no-ignore", "also take .git, and what .gitignore files name")
    .option("--exclude <glob>", "leave out what matches; may be repeated", collect)
    .option("-v, --verbose", "list every change")
    // Hands type these from habit. A sync always does what they ask of rsync.
    .addOption(new Option("-a, --archive").hideHelp())
    .addOption(new Option("-r, --recursive").hideHelp())
    .allowExcessArguments(false)
    .action(async (from: string, to: string, options: Options, self: Command) => {
      if (from === "" || to === "") return self.error("error: give a source and a destination");
      const client = new DaemonClient();
      const [source, dest] = (await parseLocations(client, [from, to])) as [Location, Location];
      const { delete: deletes, dryRun, checksum, ignore, exclude } = options;
      const request: StartTransfer = {
        sourceMachine: source.machine,
        sourcePaths: [source.path],
        destMachine: dest.machine,
        destPath: dest.path,
        exclude,
        sync: { delete: deletes, dryRun, checksum, noIgnore: !ignore },
      };
      const changes: Change[] = [];
      const result = await runTransfer(client, request, (changed) => {
        if (options.json) changes.push(...changed);
        else if (dryRun || options.verbose) print(...changed.map(describeChange));
      });
      report({ ...result, changes }, () => say(...describeSync(result, options)));
      if (result.status !== "done") process.exitCode = 1;
      else if (source.machine === "local" && !dryRun) await warnOfMissingColon(client, to);
    });
}

function describeChange({ action, path }: Change): string {
  return `${action.padEnd(10)} ${path}`;
}

function describeSync(transfer: Transfer, { dryRun, delete: deletes }: Options): string[] {
  const { status, files, unchanged, deleted = 0, bytesSent, durationMs, failureCount } = transfer;
  const tally = [plural(files, "file"), deleted > 0 && `${deleted} deleted`, unchanged > 0 && `${unchanged} unchanged`]
    .filter(Boolean)
    .join(", ");
  const summary = dryRun
    ? `Would sync ${tally}. Nothing was changed.`
    : `Synced ${tally}; sent ${formatBytes(bytesSent)} in ${(durationMs / 1000).toFixed(1)} s.`;
  return [
    ...(status === "done" || files + deleted > 0 ? [summary] : []),
    ...describeFailures(transfer, []),
    ...(deletes && failureCount > 0 && deleted === 0 ? ["Nothing was deleted."] : []),
  ];
}
