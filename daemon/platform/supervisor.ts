/**
 * A keeper is a small process that holds one terminal or one job, in a session of its own, so that the work outlasts
 * the daemon. It gets its orders as one line of JSON on stdin and answers with one on stdout; after that the daemon
 * finds it only through its folder.
 */
import { spawn } from "node:child_process";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { ignore, within } from "../base/async.js";
import { MeshError, messageOf } from "../base/errors.js";
import { TIMEOUTS } from "../base/timeouts.js";
import { refuseDebugger } from "./debugger.js";
import { identify, type ProcessId } from "./processes.js";

/** `record` runs before the keeper has its orders, so no work ever starts that is not on record. */
export async function startSupervisor(
  script: URL,
  folder: string,
  orders: unknown,
  record: (keeper: ProcessId) => void,
): Promise<void> {
  // Keepers are many and do little, so they are given a small heap.
  const child = spawn(process.execPath, ["--max-semi-space-size=2", fileURLToPath(script)], {
    cwd: folder,
    env:
      process.platform === "win32"
        ? { SystemRoot: process.env.SystemRoot, PATH: process.env.PATH }
        : { PATH: process.env.PATH },
    detached: true,
    windowsHide: true,
    stdio: ["pipe", "pipe", "ignore"],
  });
  const answer = new Promise<string>((resolve, reject) => {
    child.on("error", (error) =>
      reject(new MeshError("spawn_failed", `Could not start a process: ${messageOf(error)}.`)),
    );
    child
      .on("close", () => resolve(""))
      .stdout?.setEncoding("utf8")
      .once("data", resolve);
  });
  try {
    if (child.pid !== undefined) record(identify(child.pid));
    child.stdin?.on("error", ignore).end(JSON.stringify(orders));
    const said = await within(TIMEOUTS.supervisorStart, answer);
    if (!said) throw new MeshError("spawn_failed", "The process that should hold this work did not start.");
    const { error } = JSON.parse(said) as { error?: unknown };
    if (error) throw MeshError.fromDetail(error);
  } catch (error) {
    child.kill("SIGKILL");
    throw error;
  } finally {
    child.stdout?.destroy();
    child.unref();
  }
}

/** The keeper's side. `start` gets undefined when the daemon died before it gave any orders. */
export async function runSupervisor<Orders>(start: (orders: Orders | undefined) => Promise<void>): Promise<void> {
  refuseDebugger();
  process.stdout.on("error", ignore);
  // A hang-up is not meant for the work, and an unexpected failure here must not end it.
  process.on("SIGHUP", ignore).on("uncaughtException", ignore);
  const orders = await text(process.stdin)
    .then((json) => JSON.parse(json) as Orders)
    .catch(() => undefined);
  try {
    await start(orders);
    process.stdout.write("{}");
  } catch (error) {
    process.stdout.write(JSON.stringify({ error: MeshError.from(error) }), () => process.exit(1));
  }
}
