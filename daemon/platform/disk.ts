/**
 * Bounds calls on paths that a caller has named. A call on a mount that never answers cannot be cancelled, and keeps
 * one of Node's pool of threads. So each file system and each guest gets only a share of the pool, and the calls past
 * that share wait here, where they hold no thread.
 */
import { ignore } from "../base/async.js";
import { MeshError } from "../base/errors.js";
import { TIMEOUTS } from "../base/timeouts.js";
import { toBytes } from "./byte-paths.js";
import { confined, type SystemPath } from "./confinement.js";
import { Mounts } from "./mounts.js";

/** Calls at once. The rest of the pool (see tuning.ts) is left for the state folder, DNS and compression. */
const MAX_CALLS = { all: 48, mount: 8, guests: 24, guest: 12, guestOnMount: 4 };
/** Past these a mount gets one call at a time, so that it takes many dead mounts to use up the rest. */
const SCARCE_FROM = { all: 24, guests: 8 };
/** A call that has taken this long counts as stuck. A newer one may finish even if its caller has gone. */
const STUCK_MS = 1000;
const CHECK_MS = 200;

/** The part of a `Caller` that matters here. */
export interface DiskUser {
  readonly owner: string;
  readonly isTemporary: boolean;
  readonly signal: AbortSignal;
  readonly folder: string | undefined;
}

export interface DiskOptions<T> {
  caller?: DiskUser;
  /** For a call that takes long on a sound disk, such as a sync. */
  deadlineMs?: number;
  /** Releases a result that came after the wait for it had ended, such as an open file. */
  discard?: (late: T) => unknown;
}

type CallerOptions<T> = DiskOptions<T> & { caller: DiskUser | undefined };

interface Call {
  path: string;
  mount: string;
  caller: DiskUser | undefined;
  deadlineMs: number;
  /** When it began to wait, and then when it began to run. */
  since: number;
  isAbandoned: boolean;
  start(): void;
  reject(error: unknown): void;
}

const mounts = new Mounts();
const running = new Set<Call>();
const waiting = new Set<Call>();
let deadlineTimer: NodeJS.Timeout | undefined;

/**
 * Runs `work`, which makes one call at a time on `path` and waits for nothing else, not even another `onDisk`. `path`
 * has its links resolved. Rejects with `io_failed` at the deadline, and with the signal's reason if the caller goes
 * while it is stuck.
 */
export function onDisk<T>(path: string, work: () => Promise<T>, options: DiskOptions<T> = {}): Promise<T> {
  return new Promise((resolve, reject) => {
    const run = async (): Promise<void> => {
      call.since = performance.now();
      running.add(call);
      try {
        const result = await work();
        if (call.isAbandoned) await options.discard?.(result);
        resolve(result);
      } finally {
        running.delete(call);
        startWaiting();
      }
    };
    const call: Call = {
      path,
      mount: mounts.pointOf(path),
      caller: options.caller,
      deadlineMs: options.deadlineMs ?? TIMEOUTS.diskCall,
      since: performance.now(),
      isAbandoned: false,
      start: () => void run().catch(reject),
      reject,
    };
    deadlineTimer ??= setInterval(checkDeadlines, CHECK_MS);
    deadlineTimer.ref();
    if (blockersOf(call)) waiting.add(call);
    else call.start();
  });
}

/** `onDisk` for a call that does not follow a link at the path's end. `work` must use the path that it is given. */
export function onEntry<T>(
  path: string,
  work: (safe: SystemPath) => Promise<T>,
  options: CallerOptions<T>,
): Promise<T> {
  return onDisk(path, () => confined(options.caller?.folder, "entry", toBytes(path), work), options);
}

/** The same for a call that follows it. */
export function onTarget<T>(
  path: string,
  work: (safe: SystemPath) => Promise<T>,
  options: CallerOptions<T>,
): Promise<T> {
  return onDisk(path, () => confined(options.caller?.folder, "target", toBytes(path), work), options);
}

export function hasCallsRunning(): boolean {
  return running.size > 0;
}

/** Concurrent calls share the one in progress, so a repeated check never holds more than one thread. */
export function singleFlight<T>(work: () => Promise<T>): () => Promise<T> {
  let current: Promise<T> | undefined;
  return () => {
    current ??= work().finally(() => (current = undefined));
    return current;
  };
}

/** The running calls that fill a share which `call` needs, if one is full. */
function blockersOf({ mount, caller }: Call): Call[] | undefined {
  if (running.size < MAX_CALLS.guestOnMount) return undefined;
  const all = [...running];
  const shares: [Call[], number][] = [
    [all.filter((other) => other.mount === mount), all.length < SCARCE_FROM.all ? MAX_CALLS.mount : 1],
    [all, MAX_CALLS.all],
  ];
  if (caller?.isTemporary) {
    const guests = all.filter((other) => other.caller?.isTemporary);
    const own = guests.filter((other) => other.caller?.owner === caller.owner);
    shares.push(
      [own.filter((other) => other.mount === mount), guests.length < SCARCE_FROM.guests ? MAX_CALLS.guestOnMount : 1],
      [own, MAX_CALLS.guest],
      [guests, MAX_CALLS.guests],
    );
  }
  return shares.find(([calls, limit]) => calls.length >= limit)?.[0];
}

function startWaiting(): void {
  const full = new Set<string>();
  for (const call of waiting) {
    if (full.has(call.mount)) continue;
    if (!blockersOf(call)) {
      waiting.delete(call);
      call.start();
    } else if (!call.caller?.isTemporary) {
      full.add(call.mount);
    }
  }
  if (running.size === 0) deadlineTimer?.unref();
}

function checkDeadlines(): void {
  if (running.size === 0) {
    clearInterval(deadlineTimer);
    deadlineTimer = undefined;
    return;
  }
  const now = performance.now();
  for (const call of running) {
    if (call.isAbandoned || now - call.since < STUCK_MS) continue;
    if (call.caller?.signal.aborted) abandon(call, call.caller.signal.reason);
    else if (now - call.since > call.deadlineMs) abandon(call, timeoutError(call));
  }
  for (const call of waiting) {
    const blockers = blockersOf(call);
    if (call.caller?.signal.aborted) abandon(call, call.caller.signal.reason);
    else if (now - call.since > STUCK_MS && blockers?.every((other) => isOverdue(call, other, now)))
      abandon(call, blockedError(call, blockers));
  }
  if (waiting.size > 0) mounts.refresh().then(reassignMounts, ignore);
}

/** Whether `other`, which is in the way of `call`, has run for longer than `call` itself may. */
function isOverdue(call: Call, other: Call, now: number): boolean {
  return now - other.since > Math.min(call.deadlineMs, Math.max(other.deadlineMs, TIMEOUTS.diskCall));
}

/** The table of mounts is read only when calls have to wait, so until then they may be counted against the wrong one. */
function reassignMounts(): void {
  for (const call of [...running, ...waiting]) call.mount = mounts.pointOf(call.path);
  startWaiting();
}

function abandon(call: Call, reason: unknown): void {
  call.isAbandoned = true;
  waiting.delete(call);
  call.reject(reason);
}

function timeoutError({ path, deadlineMs }: Call): MeshError {
  return new MeshError("io_failed", `The file system did not answer for ${path} within ${deadlineMs / 1000} s.`, {
    suggestion: "Check the disk or network share that it is on. A change that was under way may still take effect.",
  });
}

function blockedError({ path }: Call, blockers: Call[]): MeshError {
  const points = [...new Set(blockers.map(({ mount }) => mount))].join(", ");
  const message = `${path} was not tried: the file system at ${points} did not answer ${blockers.length} earlier calls.`;
  const suggestion = "Mend or unmount that disk or network share, then try again.";
  return new MeshError("io_failed", message, { suggestion });
}
