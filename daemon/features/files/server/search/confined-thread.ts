/** A worker thread that gives up the right to read outside a guest's folder, and then runs ripgrep, which inherits that. */
import { spawn } from "node:child_process";
import { parentPort, workerData } from "node:worker_threads";
import { confinedSync } from "../../../../platform/confinement.js";
import { restrictReading } from "../../../../platform/landlock.js";

export interface ConfinedRun {
  folder: string;
  program: string;
  args: string[];
  cwd: string | undefined;
}

const { folder, program, args, cwd } = workerData as ConfinedRun;
confinedSync(folder, "target", folder, (path) => restrictReading(path, program));
const child = spawn(program, args, { cwd });
child.stdout.pipe(process.stdout);
child.stderr.pipe(process.stderr);
child.on("close", (code, signal) => parentPort?.postMessage([code, signal]));
parentPort
  ?.on("message", () => {
    child.kill("SIGKILL");
    child.stdout.destroy();
  })
  .unref();
