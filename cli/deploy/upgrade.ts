/** `mesh upgrade`. It reaches the target through `exec` alone, which release 0.3.0 has too. */
import { randomUUID } from "node:crypto";
import { PassThrough } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { ignore } from "../../daemon/base/async.js";
import { MeshError, tryParseJson } from "../../daemon/base/errors.js";
import { messageFrame } from "../../daemon/base/frames.js";
import { exactTime, shellQuote } from "../../daemon/base/text.js";
import { TIMEOUTS } from "../../daemon/base/timeouts.js";
import type { DaemonClient } from "../../daemon/client/client.js";
import type { Selected } from "../../daemon/client/many.js";
import { ExecFrame, feedStdin, followExec } from "../../daemon/features/exec/frames.js";
import { Progress, PROGRESS_FILE } from "../installer/protocol.js";
import type { Build } from "./build.js";
import { InstallSession, type Channel } from "./session.js";
import { LOCATE, receiveCommand } from "./target-script.js";

/** Enough for the libraries over a slow relay. */
const SEND_TIMEOUT_SEC = 3600;
const POLL_MS = 500;
/** How many answers without word of this upgrade show that the restarter never started. */
const SILENT_POLLS = 6;
const MAX_ERROR_CHARS = 500;

export interface Upgraded {
  status: "upgraded" | "unchanged";
  version: string;
  warnings: string[];
}

export async function upgradeMachine(client: DaemonClient, machine: Selected, build: Build): Promise<Upgraded> {
  const { version } = build.manifest;
  const locate = await locateDaemon(client, machine);
  const channel = await openChannel(client, machine);
  const id = randomUUID();
  try {
    const session = new InstallSession(channel, machine.name, "upgrade_failed");
    const home = await session.examine(locate);
    const task = { kind: "upgrade", id, trialMs: TIMEOUTS.upgradeTrial, steadyMs: TIMEOUTS.upgradeSteady } as const;
    const reply = await session.install(build, task);
    if (reply?.status === "unchanged") return { status: "unchanged", version, warnings: [] };
    // With no reply, the restart may still have begun.
    const outcome = session.wasSent ? await awaitOutcome(client, machine, home, id) : undefined;
    if (outcome?.step === "upgraded") return { status: "upgraded", version, warnings: outcome.warnings ?? [] };
    const cause = outcome?.cause ?? (await channel.ended).message;
    const state = outcome ? "has gone back to its old build" : "still runs its old build";
    throw new MeshError("upgrade_failed", `${cause} ${machine.name} ${state}.`, {
      suggestion: outcome ? `Its log may say more: ${home}/logs/daemon.log` : "Try again.",
    });
  } finally {
    channel.input.end();
  }
}

async function locateDaemon(client: DaemonClient, { id, name, destination: machine }: Selected): Promise<string> {
  const { platform } = await client.call("GET /v1/machines/:machine", { machine: id });
  if (platform === "win32") {
    throw new MeshError("unsupported_platform", `${name} runs Windows, which mesh cannot upgrade from afar.`, {
      suggestion: "Install the new version there with npm, then run there: mesh restart",
    });
  }
  try {
    const { home, node } = await client.call("GET /v1/instance", {}, { machine });
    return LOCATE.given(home, node);
  } catch (error) {
    if (MeshError.from(error).is("version_mismatch")) return LOCATE.parent;
    throw error;
  }
}

async function openChannel(client: DaemonClient, { name, destination: machine }: Selected): Promise<Channel> {
  const start = { command: receiveCommand("mesh-upgrade"), timeoutSec: SEND_TIMEOUT_SEC };
  const stream = await client.stream(
    "GET /v1/exec/stream",
    {},
    { machine, opening: messageFrame(ExecFrame.start, start) },
  );
  const input = new PassThrough();
  const output = new PassThrough();
  feedStdin(stream, input);
  let errors = "";
  const outcome = followExec(stream, name, {
    output(from, bytes) {
      if (from === "stderr") errors = (errors + bytes.toString()).slice(0, MAX_ERROR_CHARS);
      else if (output.writable) output.write(bytes);
    },
  });
  const ended = outcome
    .then(
      ({ status, exitCode }) => {
        if (status === "unknown")
          return new MeshError("link_lost", `Contact with ${name} was lost while the build was sent.`);
        const said =
          errors.trim().split("\n", 1).join() || (exitCode === null ? "it timed out" : `exit code ${exitCode}`);
        return new MeshError("upgrade_failed", `The install on ${name} failed: ${said.replace(/\.$/, "")}.`);
      },
      (error: unknown) => MeshError.from(error),
    )
    .finally(() => {
      stream.destroy();
      output.end();
    });
  return { input, output, ended };
}

/** Undefined if the restart never began. */
async function awaitOutcome(
  client: DaemonClient,
  { name, destination: machine }: Selected,
  home: string,
  id: string,
): Promise<Progress | undefined> {
  const command = `cat ${shellQuote(`${home}/${PROGRESS_FILE}`)}`;
  const deadlineMs = TIMEOUTS.upgradeTrial + TIMEOUTS.restart;
  let silentPolls = 0;
  for (const signal = AbortSignal.timeout(deadlineMs); !signal.aborted; await sleep(POLL_MS)) {
    const result = await client.call("POST /v1/machines/:machine/exec", { machine, command }, { signal }).catch(ignore);
    if (result?.status !== "exited") continue;
    const { data: progress } = Progress.safeParse(tryParseJson(result.stdout));
    if (progress?.id !== id && ++silentPolls === SILENT_POLLS) return undefined;
    if (progress?.id === id && (progress.step === "upgraded" || progress.step === "failed")) return progress;
  }
  throw new MeshError(
    "link_lost",
    `${name} did not report within ${exactTime(deadlineMs)}, so the outcome of its upgrade is unknown.`,
    {
      suggestion: "It goes back by itself if the new build does not work. See its version with: mesh ls",
    },
  );
}
