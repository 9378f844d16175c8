import { createHash, randomUUID } from "node:crypto";
import { join } from "node:path";
import { pollUntil } from "../../../base/async.js";
import { MeshError } from "../../../base/errors.js";
import type { Gpus } from "../../../platform/gpus.js";
import type { Launcher } from "../../../platform/launcher.js";
import { startSupervisor } from "../../../platform/supervisor.js";
import { canSee, type Caller } from "../../../rpc/caller.js";
import { subfolder } from "../../../state/folder.js";
import { createRecordFolder } from "../../../state/records.js";
import { replaceJson } from "../../../state/replace.js";
import type { Job, StartJob } from "../api.js";
import { Catalog, inBatches } from "./catalog.js";
import { JOB_VARIABLE, JobFile, type JobRequest, type JobRecord } from "./folder.js";
import type { StoredJob } from "./job.js";

const MAX_RUNNING_JOBS = 256;
/** Far longer than Node takes to start. */
const ORPHAN_WAIT_MS = 10_000;
const KEEP_MS = 7 * 86_400_000;

export class Jobs {
  readonly #folder: string;
  readonly #catalog: Catalog;
  readonly #starting = new Map<string, Promise<StoredJob>>();

  constructor(
    home: string,
    private readonly launcher: Launcher,
    private readonly gpus: Gpus,
  ) {
    this.#folder = subfolder(home, "jobs");
    this.#catalog = new Catalog(this.#folder);
  }

  async start(request: StartJob, caller: Caller): Promise<Job> {
    // The id is derived from the key, so a retry finds the first job's folder.
    const hash = createHash("sha256").update(`${caller.id} ${request.idempotencyKey ?? randomUUID()}`);
    const jobId = `job-${hash.digest("hex").slice(0, 12)}`;
    caller.note({ jobId });
    const starting =
      this.#starting.get(jobId) ?? this.#launch(jobId, request, caller).finally(() => this.#starting.delete(jobId));
    this.#starting.set(jobId, starting);
    const job = await starting;
    if (job.isDamaged) {
      throw new MeshError("state_damaged", `That idempotency key already started ${jobId}, whose record is damaged.`, {
        suggestion: "Ask for that job's status. To run the command again, give another key.",
      });
    }
    if (job.record.command === request.command) return job.describe(false);
    throw new MeshError("invalid_argument", `That idempotency key already started ${jobId}, with another command.`);
  }

  /** Newest first. */
  async list(caller: Caller, includeCommand: boolean, limit?: number): Promise<{ jobs: Job[]; omitted: number }> {
    const visible = (await this.#catalog.newestFirst()).filter(({ owner }) => canSee(caller, owner));
    const listed = visible.slice(0, limit);
    const jobs = await inBatches(listed, ({ id }) => this.#catalog.open(id)?.describe(includeCommand));
    return { jobs, omitted: visible.length - listed.length };
  }

  find(jobId: string, caller: Caller): StoredJob {
    caller.note({ jobId });
    const job = this.#catalog.open(jobId);
    if (job && canSee(caller, job.record.owner)) return job;
    throw new MeshError("not_found", `There is no job ${jobId} on that machine. Finished jobs are kept for a week.`, {
      suggestion: "List its jobs with mesh job ls MACHINE, or job_list.",
    });
  }

  runningFor(owners: readonly string[]): { jobId: string; name: string | null }[] {
    const jobs = owners.length > 0 ? this.#running().filter((job) => owners.includes(job.record.owner)) : [];
    return jobs.map(({ id, record }) => ({ jobId: id, name: record.name }));
  }

  holderOf(gpuIndex: number): StoredJob | undefined {
    return this.#catalog.unfinished().find((job) => job.record.gpuIndex === gpuIndex && job.holdsCard);
  }

  forgetOld(): Promise<void> {
    return this.#catalog.removeEndedBefore(Date.now() - KEEP_MS);
  }

  #running(): StoredJob[] {
    return this.#catalog.unfinished().filter((job) => job.isRunning);
  }

  async #launch(jobId: string, request: StartJob, caller: Caller): Promise<StoredJob> {
    const folder = join(this.#folder, jobId);
    // A supervisor whose daemon died before sending the request has run nothing, and is about to remove the job.
    await pollUntil(() => !this.#catalog.open(jobId)?.isStarting, ORPHAN_WAIT_MS, caller.signal);
    const earlier = this.#catalog.open(jobId);
    if (earlier) return earlier;
    const { command, name = null, gpuIndex = null, stdin, timeoutSec } = request;
    // CUDA numbers cards fastest first unless told to use nvidia-smi's order.
    const card = gpuIndex !== null && { CUDA_VISIBLE_DEVICES: String(gpuIndex), CUDA_DEVICE_ORDER: "PCI_BUS_ID" };
    // Python would otherwise hold its prints until it has 8 KiB of them, since the log is not a terminal.
    const env = { PYTHONUNBUFFERED: "1", ...request.env, ...card, [JOB_VARIABLE]: jobId };
    const launch = await this.launcher.prepare({ ...request, env }, caller);
    if (gpuIndex !== null) await this.#requireCard(gpuIndex);

    // Nothing waits from here until the record is written, so two claims cannot both pass.
    if (gpuIndex !== null) this.#requireFree(gpuIndex, caller);
    if (this.#running().length >= MAX_RUNNING_JOBS) {
      throw new MeshError("cap_reached", `${MAX_RUNNING_JOBS} jobs are already running on that machine.`);
    }
    this.#catalog.forget(jobId);
    const jobRequest: JobRequest = { jobId, launch, stdin, timeoutSec };
    const facts = { name, command, cwd: launch.cwd, gpuIndex, owner: caller.owner, ownerName: caller.name };
    await createRecordFolder(folder, "The job was not started", () =>
      startSupervisor(new URL("supervisor.cjs", import.meta.url), folder, jobRequest, (supervisor) =>
        replaceJson(join(folder, JobFile.record), { ...facts, startedAt: Date.now(), supervisor } satisfies JobRecord),
      ),
    );
    return this.find(jobId, caller);
  }

  async #requireCard(index: number): Promise<void> {
    const probe = await this.gpus.probe();
    if (probe.status === "failed")
      throw new MeshError("gpu_unavailable", `Cannot tell whether GPU ${index} is there: ${probe.problem}.`);
    if (probe.cards.some((card) => card.index === index)) return;
    const present = probe.cards.map((card) => `${card.index} (${card.model})`).join(", ") || "no NVIDIA card";
    throw new MeshError("gpu_unavailable", `There is no GPU ${index} on that machine. It has ${present}.`);
  }

  #requireFree(index: number, caller: Caller): void {
    const holder = this.holderOf(index);
    if (!holder) return;
    const { name, owner, ownerName } = holder.record;
    const who = canSee(caller, owner)
      ? `${holder.id}${name ? ` (${name})` : ""}, started by ${ownerName}`
      : "someone else's job";
    throw new MeshError("gpu_busy", `GPU ${index} is reserved by ${who}.`);
  }
}
