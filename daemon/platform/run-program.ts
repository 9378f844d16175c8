import { spawn, type SpawnOptions } from "node:child_process";

const MAX_OUTPUT_CHARS = 256 * 1024;

export interface ProgramResult {
  code: number | null;
  signal: NodeJS.Signals | null;
  stdout: string;
  stderr: string;
}

/**
 * Runs a short program with no input, and rejects if it cannot be started. At the deadline it kills the program and
 * returns undefined. Unlike `execFile` it does not wait for the exit then, since a process stuck in a driver never exits.
 */
export function runProgram(
  program: string,
  args: string[],
  deadlineMs: number,
  options: SpawnOptions = {},
): Promise<ProgramResult | undefined> {
  return new Promise((resolve, reject) => {
    const child = spawn(program, args, { ...options, stdio: ["ignore", "pipe", "pipe"], windowsHide: true });
    const deadline = setTimeout(() => {
      child.kill("SIGKILL");
      resolve(undefined);
    }, deadlineMs);
    const output = { stdout: "", stderr: "" };
    child.on("error", reject).on("close", (code, signal) => {
      clearTimeout(deadline);
      resolve({ code, signal, ...output });
    });
    for (const name of ["stdout", "stderr"] as const) {
      child[name].setEncoding("utf8").on("data", (text: string) => {
        output[name] = (output[name] + text).slice(0, MAX_OUTPUT_CHARS);
      });
    }
  });
}
