import { CommanderError } from "commander";
import { reportFailure } from "./output.js";
import { buildProgram } from "./program.js";

const args = process.argv.slice(2);
buildProgram(args[0])
  .then((program) => program.parseAsync(args, { from: "user" }))
  .catch((error: unknown) => {
    if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? 0 : 2;
    else process.exitCode = reportFailure(error, args[0] === "exec" || args[0] === "shell" ? 255 : 1);
  });
