/** A worker thread that gives up the right to read outside a guest's folder, and then runs ripgrep, which inherits that. */
import { spawn } from "node:child_process";
import { parentPort, workerData } from "node:worker_threads";
import { nextEvent } from "../../../../base/async.js";
import { confinedSync } from "../../../../platform/confinement.js";
import { restrictReading } from "../../../../platform/landlock.js";

export interface ConfinedRun {
  folder: string;
  program: string;
  args: string[];
  cwd: string | undefined;
}

/** A program that is stuck on a dead mount never exits. */
const EXIT_WAIT_MS = 5000;

const { folder, program, args, cwd } = workerData as ConfinedRun;
confinedSync(folder, "target", folder, (path) => restrictReading(path, program));
const child = spawn(program, args, { cwd });
child.stdout.pipe(process.stdout);
child.stderr.pipe(process.stderr);
child.on("close", (code, signal) => parentPort?.postMessage([code, signal]));
// The one message says that no more output is wanted. The child is collected first, or it would stay as a zombie.
parentPort?.once("message", () => {
  const isRunning = child.kill("SIGKILL");
  void (isRunning ? nextEvent(child, "exit", EXIT_WAIT_MS) : Promise.resolve()).finally(() => process.exit());
});
// The output ends only when this thread does.
parentPort?.unref();
