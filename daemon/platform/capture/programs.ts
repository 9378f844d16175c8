import { spawn } from "node:child_process";
import { basename } from "node:path";
import { TIMEOUTS } from "../../base/timeouts.js";
import { hasProgram } from "../find-program.js";
import { unavailable, type Programs } from "./camera.js";

const MAX_OUTPUT_CHARS = 256 * 1024;

export function systemPrograms(
  env: NodeJS.ProcessEnv,
  deadlineMs = TIMEOUTS.screenCapture,
  signal?: AbortSignal,
): Programs {
  return {
    has: (program) => hasProgram(program, { PATH: env.PATH ?? "" }),
    run: (program, args) =>
      new Promise((resolve, reject) => {
        const fail = (why: string): void => reject(unavailable(`${basename(program)} ${why}.`));
        const child = spawn(program, args, {
          env,
          signal,
          killSignal: "SIGKILL",
          stdio: ["ignore", "pipe", "pipe"],
          windowsHide: true,
        });
        // A frozen display server, or a dialog that nobody answers, would hold it for ever.
        const deadline = setTimeout(() => {
          child.kill("SIGKILL");
          fail(`did not answer within ${deadlineMs / 1000} s`);
        }, deadlineMs);
        const output = { stdout: "", stderr: "" };
        for (const name of ["stdout", "stderr"] as const) {
          child[name]
            .setEncoding("utf8")
            .on("data", (text: string) => (output[name] = (output[name] + text).slice(0, MAX_OUTPUT_CHARS)));
        }
        child.on("error", (error) => fail(`could not run: ${error.message}`));
        child.on("close", (code, endedBy) => {
          clearTimeout(deadline);
          const said = output.stderr.trim().split(/\r?\n/, 1).join().slice(0, 300).replace(/\.$/, "");
          if (code === 0) resolve(output.stdout);
          else fail(`failed: ${said || `it ended with ${endedBy ?? `code ${code}`}`}`);
        });
      }),
  };
}
