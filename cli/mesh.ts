#!/usr/bin/env node
/**
 * The `mesh` program. The build bundles this file as CommonJS, so that a plain `mesh exec MACHINE COMMAND`, which
 * scripts run in loops, starts without the module loader or the argument parser. All else goes to main.ts.
 */
import { reportFailure } from "./output.js";
import { joinCommand, runStreamed } from "./remote-command.js";

const [verb, machine = "-", ...words] = process.argv.slice(2);
const command = joinCommand(words);

if (verb === "exec" && !machine.startsWith("-") && command !== "") {
  runStreamed(machine, { command }, true).then(
    (code) => (process.exitCode = code),
    (error) => (process.exitCode = reportFailure(error, 255)),
  );
} else {
  void import("./main.js");
}
