import { basename } from "node:path";
import { messageOf, MeshError } from "../../base/errors.js";
import { TIMEOUTS } from "../../base/timeouts.js";
import { findProgram } from "../find-program.js";
import { runProgram } from "../run-program.js";
import { unavailable, type Programs } from "./camera.js";

export function systemPrograms(
  env: NodeJS.ProcessEnv,
  deadlineMs = TIMEOUTS.screenCapture,
  signal?: AbortSignal,
): Programs {
  // The system's own search of the PATH would block this thread.
  const find = async (program: string): Promise<string | undefined> =>
    (await findProgram(program, { PATH: env.PATH ?? "" }))?.program;
  return {
    has: async (program) => (await find(program)) !== undefined,
    async run(program, args) {
      const path = (await find(program)) ?? program;
      const failure = (why: string): MeshError => unavailable(`${basename(program)} ${why}.`);
      // A frozen display server, or a dialog that nobody answers, would block it for ever.
      const result = await runProgram(path, args, deadlineMs, { env, signal, killSignal: "SIGKILL" }).catch(
        (error: unknown) => Promise.reject(failure(`could not run: ${messageOf(error)}`)),
      );
      if (!result) {
        const message = `${basename(program)} did not answer within ${deadlineMs / 1000} s.`;
        throw new MeshError("screen_unavailable", message, { details: { cause: "timeout" } });
      }
      if (result.code === 0) return result.stdout;
      const firstLine = result.stderr.trim().split(/\r?\n/, 1).join().slice(0, 300).replace(/\.$/, "");
      throw failure(`failed: ${firstLine || `it ended with ${result.signal ?? `code ${result.code}`}`}`);
    },
  };
}
