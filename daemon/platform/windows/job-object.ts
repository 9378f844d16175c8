/**
 * A job object is what Windows has for a process group: all that a member starts is a member too. Each of mesh's is set
 * to end its members when its last handle closes, so that they never outlive the daemon or supervisor that holds it.
 */
import { pollUntil } from "../../base/async.js";
import * as api from "./api.js";
import { childrenOf, isAlive, ProcessAccess } from "./processes.js";

/** Names a process's job object to it. */
const NAME_VARIABLE = "MESH_JOB_OBJECT";
/** Set attributes, query and terminate. */
const JOB_ACCESS = 0x2 | 0x4 | 0x8;
const MEMBER_ACCESS = ProcessAccess.terminate | ProcessAccess.setQuota | ProcessAccess.wait;
const Limit = { breakaway: 0x800, silentBreakaway: 0x1000, killOnClose: 0x2000 } as const;
const USUAL_LIMITS = Limit.killOnClose | Limit.breakaway;
/** JOBOBJECT_EXTENDED_LIMIT_INFORMATION and JOBOBJECT_BASIC_ACCOUNTING_INFORMATION, on 64 bits. */
const LIMITS = { kind: 9, bytes: 144, flagsAt: 16 };
const ACCOUNTING = { kind: 1, bytes: 48, activeAt: 40 };
const KILLED_EXIT_CODE = 1;
/** Windows gives a pid out again at once, but not while its process is open. A late signal must not reach a stranger. */
const RELEASE_CHECK_MS = 60_000;

/** Those that this process made, by the pid of their first member. */
const held = new Map<number, JobObject>();

export class JobObject {
  #handle: api.Pointer | null = null;
  #leader: api.Pointer | null = null;

  /** Global, since a later daemon may run in another logon session. */
  constructor(readonly name = `Global\\mesh-${process.pid}-${crypto.randomUUID()}`) {}

  static of(leaderPid: number): JobObject | undefined {
    return held.get(leaderPid);
  }

  /** One that another process holds. Close it after use. */
  static open(name: string): JobObject | undefined {
    const job = new JobObject(name);
    job.#handle = api.OpenJobObject(JOB_ACCESS, 0, name);
    return job.#handle ? job : undefined;
  }

  /** For the environment of its first member. */
  get variables(): Record<string, string> {
    return { [NAME_VARIABLE]: this.name };
  }

  /** Call as soon as the process exists. If Windows refuses, the name opens nothing, and only that process is held. */
  adopt(pid: number): void {
    this.#leader = api.OpenProcess(MEMBER_ACCESS, 0, pid);
    const handle = (this.#handle = api.CreateJobObject(null, this.name));
    if (handle && !(this.setLimits(USUAL_LIMITS) && api.AssignProcessToJobObject(handle, this.#leader))) {
      api.CloseHandle(handle);
      this.#handle = null;
    }
    if (this.#handle) this.#adoptDescendants(pid);
    held.set(pid, this);
    const check = setInterval(() => {
      if (!this.isEmpty) return;
      clearInterval(check);
      if (held.get(pid) === this) held.delete(pid);
      this.close();
    }, RELEASE_CHECK_MS).unref();
  }

  get isEmpty(): boolean {
    if (this.#leader && isAlive(this.#leader)) return false;
    if (!this.#handle) return true;
    const counts = Buffer.alloc(ACCOUNTING.bytes);
    const isRead = api.QueryInformationJobObject(this.#handle, ACCOUNTING.kind, counts, counts.length, null);
    return isRead !== 0 && counts.readUInt32LE(ACCOUNTING.activeAt) === 0;
  }

  get holdsThisProcess(): boolean {
    const answer = Buffer.alloc(4);
    api.IsProcessInJob(api.GetCurrentProcess(), this.#handle, answer);
    return answer.readUInt32LE() !== 0;
  }

  /** Windows has no signal that asks a console program to stop. */
  kill(): void {
    if (this.#handle) api.TerminateJobObject(this.#handle, KILLED_EXIT_CODE);
    else if (this.#leader) api.TerminateProcess(this.#leader, KILLED_EXIT_CODE);
  }

  /** Returns whether every member was seen to end. */
  async end(timeoutMs: number): Promise<boolean> {
    this.kill();
    await pollUntil(() => this.isEmpty, timeoutMs);
    return this.isEmpty;
  }

  setLimits(flags: number): boolean {
    const limits = Buffer.alloc(LIMITS.bytes);
    limits.writeUInt32LE(flags, LIMITS.flagsAt);
    return api.SetInformationJobObject(this.#handle, LIMITS.kind, limits, limits.length) !== 0;
  }

  close(): void {
    for (const handle of [this.#handle, this.#leader]) if (handle) api.CloseHandle(handle);
    this.#handle = this.#leader = null;
  }

  /** Node cannot start a process suspended, so it may have had children before it became a member. */
  #adoptDescendants(parent: number): void {
    for (const pid of childrenOf(parent)) {
      const child = api.OpenProcess(MEMBER_ACCESS, 0, pid);
      if (!child) continue;
      api.AssignProcessToJobObject(this.#handle, child);
      api.CloseHandle(child);
      this.#adoptDescendants(pid);
    }
  }
}

/** Whether this process is in a job object that the process `holder` made, and so ends with it. */
export function isHeldBy(holder: number): boolean {
  return process.env[NAME_VARIABLE]?.startsWith(`Global\\mesh-${holder}-`) ?? false;
}

/** A daemon or supervisor that is started from one of mesh's own commands, jobs or terminals must not end with it. */
export function outsideJobObject<T>(start: () => T): T {
  const name = process.platform === "win32" && process.env[NAME_VARIABLE];
  const job = name && JobObject.open(name);
  if (!job) return start();
  // A process that has already left still has the variable.
  if (job.holdsThisProcess) job.setLimits(USUAL_LIMITS | Limit.silentBreakaway);
  try {
    return start();
  } finally {
    job.setLimits(USUAL_LIMITS);
    job.close();
  }
}
