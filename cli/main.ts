import { CommanderError, type Command } from "commander";
import { MeshError } from "../daemon/base/errors.js";
import { renameFields } from "../daemon/base/validate.js";
import { flagFor } from "./flag-names.js";
import { suggestCommandFor } from "./machine-names.js";
import { reportFailure } from "./output.js";
import { buildProgram } from "./program.js";
import { requireUtf8Arguments, requireUtf8Home } from "./utf8-input.js";

const args = process.argv.slice(2);
let running: Command | undefined;
buildProgram(args[0])
  .then((program) =>
    program.hook("preAction", (_program, action) => {
      running = action;
      requireUtf8Arguments(args);
      requireUtf8Home();
    }),
  )
  .then((program) => program.parseAsync(args, { from: "user" }))
  .catch(async (error: unknown) => {
    if (error instanceof CommanderError && error.code === "commander.unknownCommand") await suggestCommandFor(args);
    if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : 2;
    else process.exitCode = reportFailure(withFlags(error), ["exec", "shell", "ssh"].includes(args[0] ?? "") ? 255 : 1);
  });

function withFlags(error: unknown): MeshError {
  return renameFields(MeshError.from(error), (field) => running && flagFor(running, args, field));
}
