/**
 * A supervisor is a small process that runs one terminal or job in its own session, so that the work outlasts the
 * daemon. It reads a JSON request on stdin and replies on stdout. After that the daemon finds it through its folder.
 */
import { spawn } from "node:child_process";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { ignore, within } from "../base/async.js";
import { MeshError, messageOf, tryParseJson } from "../base/errors.js";
import { TIMEOUTS } from "../base/timeouts.js";
import { refuseDebugger } from "./debugger.js";
import { nodePath } from "./node.js";
import { identify, type ProcessId } from "./processes.js";
import { moveToOwnScope } from "./scope.js";
import { outsideJobObject } from "./windows/job-object.js";

/** `record` runs before the supervisor has its request, so no work ever starts that is not on record. */
export async function startSupervisor(
  script: URL,
  folder: string,
  request: unknown,
  record: (supervisor: ProcessId) => void,
): Promise<void> {
  const child = outsideJobObject(() =>
    spawn(nodePath(), [fileURLToPath(script)], {
      cwd: folder,
      env: { PATH: process.env.PATH, SystemRoot: process.platform === "win32" ? process.env.SystemRoot : undefined },
      detached: true,
      windowsHide: true,
      stdio: ["pipe", "pipe", "ignore"],
    }),
  );
  const answer = new Promise<string>((resolve, reject) => {
    child.on("error", (error) =>
      reject(new MeshError("spawn_failed", `Could not start a process: ${messageOf(error)}.`)),
    );
    child.on("close", () => resolve(""));
    child.stdout?.setEncoding("utf8").once("data", resolve);
  });
  try {
    if (child.pid !== undefined) record(identify(child.pid));
    if (child.pid !== undefined) await moveToOwnScope(child.pid);
    child.stdin?.on("error", ignore).end(JSON.stringify(request));
    const reply = await within(TIMEOUTS.supervisorStart, answer);
    if (!reply) throw new MeshError("spawn_failed", "The process that should hold this work did not start.");
    const { error } = JSON.parse(reply) as { error?: unknown };
    if (error) throw MeshError.fromDetail(error);
  } catch (error) {
    child.kill("SIGKILL");
    throw error;
  } finally {
    child.stdout?.destroy();
    child.unref();
  }
}

/** The supervisor's side. `start` gets undefined when the daemon died before it sent the request. */
export async function runSupervisor<Request>(start: (request: Request | undefined) => Promise<void>): Promise<void> {
  refuseDebugger();
  process.stdout.on("error", ignore);
  // A hang-up is not meant for the work, and an unexpected failure here must not end it.
  process.on("SIGHUP", ignore).on("uncaughtException", ignore);
  const request = tryParseJson(await text(process.stdin).catch(() => "")) as Request | undefined;
  try {
    await start(request);
    process.stdout.write("{}");
  } catch (error) {
    process.stdout.write(JSON.stringify({ error: MeshError.from(error) }), () => process.exit(1));
  }
}
