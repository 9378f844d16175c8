import type { Command } from "commander";
import { formatBytes, plural } from "../../daemon/base/text.js";
import { DaemonClient } from "../../daemon/client/client.js";
import { isSelector } from "../../daemon/client/many.js";
import type { StartTransfer, Transfer } from "../../daemon/features/transfers/api.js";
import { collect, defineReport, reconnectOption } from "../arguments.js";
import { parseLocations } from "../locations.js";
import { report, say } from "../output.js";
import type { Style } from "../sync/describe.js";
import { runAndList } from "../sync/list-changes.js";
import { describeFailures, transferToEach, warnOfMissingColon } from "../transfers.js";
import { expandWildcards } from "../wildcards.js";

interface Options {
  recursive?: boolean;
  archive?: boolean;
  exclude?: string[];
  clobber: boolean;
  reconnect?: number;
  verbose?: boolean;
  json?: boolean;
}

export function register(program: Command): void {
  for (const [name, summary, example] of [
    ["cp", "copy files between any two machines, as scp would", "mesh cp -r --exclude node_modules src atlas:work/"],
    ["mv", "move them, deleting only what has been verified", "mesh mv atlas:results.tar nas:archive/"],
  ] as const) {
    defineReport(program, `${name} <paths...>`, summary, example)
      .usage(`[options] [MACHINE:]SRC... [${name === "cp" ? "MACHINES" : "MACHINE"}:]DEST`)
      .option("-r, --recursive", name === "cp" ? "copy folders too" : "accepted; folders are always moved")
      .option("-a, --archive", "the same as -r")
      .option("-p, --preserve", "accepted; modes and times are always kept")
      .option("-v, --verbose", "list each file as it arrives")
      .option("--exclude <glob>", "leave out what matches; may be repeated", collect)
      .option("-n, --no-clobber", "replace nothing")
      .addOption(reconnectOption())
      .action(
        async (
          words: string[],
          { archive, recursive = archive, exclude, clobber, reconnect, verbose, json }: Options,
          self: Command,
        ) => {
          const client = new DaemonClient();
          const sources = await parseLocations(client, words);
          const dest = sources.pop();
          const [first] = sources;
          if (!dest || !first || words.includes(""))
            return self.error("error: give at least one source, and a destination");
          if (sources.some(({ machine }) => machine.toLowerCase() !== first.machine.toLowerCase())) {
            return self.error("error: the sources must all be on one machine");
          }
          const sourcePaths: string[] = [];
          for (const { machine, path } of sources) sourcePaths.push(...(await expandWildcards(client, machine, path)));
          const move = name === "mv";
          const ends = { sourceMachine: first.machine, sourcePaths, destMachine: dest.machine, destPath: dest.path };
          const request = {
            ...ends,
            recursive: recursive ?? move,
            move,
            overwrite: clobber,
            exclude,
            listChanges: verbose,
            reconnectSec: reconnect,
          };
          const style = { isVerbose: verbose ?? false, isJson: json ?? false };
          const remotePaths = first.machine === "local" ? [] : sourcePaths;
          if (isSelector(dest.machine)) {
            if (move) return self.error("error: a move has one destination; for several, use mesh cp");
            return copyToMany(client, request, remotePaths, style);
          }
          const result = await runAndList(client, request, style);
          report(result, () =>
            say(describeTotals(result, move ? "Moved" : "Copied"), ...describeFailures(result, remotePaths)),
          );
          if (result.status !== "done") process.exitCode = 1;
          else if (first.machine === "local") await warnOfMissingColon(client, words.at(-1) ?? "");
        },
      );
  }
}

function copyToMany(client: DaemonClient, request: StartTransfer, remotePaths: string[], style: Style): Promise<void> {
  return transferToEach(client, request, {
    run: (own, machine) => runAndList(client, own, { ...style, machine }),
    totalsOf: (result) => describeTotals(result, "Copied"),
    failuresOf: (result) => describeFailures(result, remotePaths),
  });
}

function describeTotals({ status, files, unchanged, bytesSent, durationMs }: Transfer, verb: string): string | false {
  const tally = `${plural(files, "file")}${unchanged > 0 ? `, ${unchanged} unchanged` : ""}`;
  return (
    (status === "done" || files > 0) &&
    `${verb} ${tally}; sent ${formatBytes(bytesSent)} in ${(durationMs / 1000).toFixed(1)} s.`
  );
}
