import { readFileSync } from "node:fs";
import { statfs } from "node:fs/promises";
import os from "node:os";
import { within } from "../../../base/async.js";
import type { Gpus } from "../../../platform/gpus.js";
import type { Launcher } from "../../../platform/launcher.js";
import { availableMemory } from "../../../platform/memory.js";
import { onPath } from "../../../platform/real-path.js";
import { canSee, type Caller } from "../../../rpc/caller.js";
import type { System } from "../api.js";

/** A wedged driver or a dead network disk holds the answer up no longer than this. */
const PROBE_TIMEOUT_MS = 700;

export interface SystemSources {
  launcher: Pick<Launcher, "login">;
  gpus: Gpus;
  /** The running job that has reserved a card. */
  jobs: { holderOf(card: number): { id: string; record: { owner: string; name: string | null } } | undefined };
  /** Why a screenshot would not work now. */
  screen: { problem(): Promise<string | undefined> };
}

export async function describeSystem(
  { launcher, gpus, jobs, screen }: SystemSources,
  caller: Caller,
  capabilities: readonly string[],
): Promise<System> {
  const { user, shell, home } = launcher.login;
  const [probe, freeBytes, disk, screenState] = await Promise.all([
    gpus.recent(PROBE_TIMEOUT_MS),
    availableMemory(PROBE_TIMEOUT_MS),
    within(
      PROBE_TIMEOUT_MS,
      onPath(home, (real) => statfs(real)).catch(() => undefined),
    ),
    within(
      PROBE_TIMEOUT_MS,
      screen.problem().then((problem) => ({ problem })),
    ),
  ]);
  const screenProblem = !capabilities.includes("screen")
    ? "The screen capability is not granted."
    : (screenState ?? { problem: "The display did not answer." }).problem;
  const addresses = Object.values(os.networkInterfaces()).flatMap((list) =>
    (list ?? []).flatMap(({ internal, address }) => (internal ? [] : address)),
  );
  return {
    os: systemName(),
    kernel: `${os.type()} ${os.release()}`,
    user,
    shell,
    home,
    uptimeSec: Math.round(os.uptime()),
    cpus: os.availableParallelism(),
    load: process.platform === "win32" ? null : os.loadavg(),
    memory: { totalBytes: os.totalmem(), freeBytes },
    disk: disk ? { totalBytes: disk.blocks * disk.bsize, freeBytes: disk.bavail * disk.bsize } : null,
    localAddresses: addresses.slice(0, 64),
    capabilities: [...capabilities],
    screenshot: { available: screenProblem === undefined, problem: screenProblem?.slice(0, 1000) ?? null },
    gpuProbe: { status: probe.status, problem: probe.status === "failed" ? probe.problem : null },
    gpus: probe.cards.map((card) => {
      const job = jobs.holderOf(card.index);
      const isVisible = job !== undefined && canSee(caller, job.record.owner);
      return {
        ...card,
        reservedBy: job ? { jobId: isVisible ? job.id : null, name: isVisible ? job.record.name : null } : null,
      };
    }),
  };
}

function systemName(): string {
  if (process.platform !== "linux") return process.platform === "darwin" ? "macOS" : os.version();
  try {
    return /^PRETTY_NAME="?([^"\n]{1,200})/m.exec(readFileSync("/etc/os-release", "utf8"))?.[1] ?? "Linux";
  } catch {
    return "Linux";
  }
}
