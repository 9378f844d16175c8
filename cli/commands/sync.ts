import { Option, type Command } from "commander";
import { DaemonClient } from "../../daemon/client/client.js";
import { isSelector } from "../../daemon/client/many.js";
import type { StartTransfer } from "../../daemon/features/transfers/api.js";
import { collect, defineReport, reconnectOption } from "../arguments.js";
import { parseLocations, type Location } from "../locations.js";
import { report, say } from "../output.js";
import { describeProblems, describeTotals, type Style } from "../sync/describe.js";
import { runAndList } from "../sync/list-changes.js";
import { watch, watchMany } from "../sync/watch.js";
import { transferToEach, warnOfMissingColon } from "../transfers.js";

interface Options {
  delete?: boolean;
  dryRun?: boolean;
  watch?: boolean;
  checksum?: boolean;
  ignore: boolean;
  exclude?: string[];
  reconnect?: number;
  verbose?: boolean;
  json?: boolean;
}

export function register(program: Command): void {
  const example = "mesh sync --delete --watch proj atlas:proj";
  defineReport(program, "sync <source> <dest>", "make a folder on any machine match another", example)
    .usage("[options] [MACHINE:]SRC [MACHINES:]DEST")
    .option("--delete", "remove what SRC lacks, except what is ignored or excluded")
    .option("-n, --dry-run", "list every change, and make none")
    .addOption(
      new Option("--watch", "go on sending each change; the wait for a lost link then has no default limit").conflicts(
        "dryRun",
      ),
    )
    .option("-c, --checksum", "compare contents, and not sizes and times")
    .option("--no-ignore", "also take .git, and what .gitignore files name")
    .option("--exclude <glob>", "leave out what matches; may be repeated", collect)
    .option("-v, --verbose", "list every change")
    .addOption(reconnectOption())
    // Hands type these from habit, and a sync gives the result that they ask of rsync.
    .addOption(new Option("-a, --archive").hideHelp())
    .addOption(new Option("-r, --recursive").hideHelp())
    .addOption(new Option("-z, --compress").hideHelp())
    .addOption(new Option("-P, --progress").hideHelp())
    .allowExcessArguments(false)
    .action(async (from: string, to: string, options: Options, self: Command) => {
      if (from === "" || to === "") return self.error("error: give a source and a destination");
      const client = new DaemonClient();
      const [source, dest] = (await parseLocations(client, [from, to])) as [Location, Location];
      if (isSelector(source.machine)) return self.error("error: only the destination may be several machines");
      const { delete: deletes, dryRun, checksum, ignore, exclude } = options;
      const request: StartTransfer = {
        sourceMachine: source.machine,
        sourcePaths: [source.path],
        destMachine: dest.machine,
        destPath: dest.path,
        exclude,
        reconnectSec: options.reconnect,
        sync: { delete: deletes, dryRun, checksum, noIgnore: !ignore },
      };
      const style = { isVerbose: Boolean(options.verbose ?? dryRun), isJson: options.json ?? false };
      if (isSelector(dest.machine)) return (options.watch ? watchMany : syncMany)(client, request, style);
      if (options.watch) return watch(client, request, style);
      const result = await runAndList(client, request, style);
      report(result, () => say(describeTotals(result, request), ...describeProblems(result, request)));
      if (result.status !== "done") process.exitCode = 1;
      else if (source.machine === "local" && !dryRun) await warnOfMissingColon(client, to);
    });
}

function syncMany(client: DaemonClient, request: StartTransfer, style: Style): Promise<void> {
  return transferToEach(client, request, {
    run: (own, machine) => runAndList(client, own, { ...style, machine }),
    totalsOf: (result) => describeTotals(result, request),
    failuresOf: (result) => describeProblems(result, request),
  });
}
