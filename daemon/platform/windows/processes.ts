import * as api from "./api.js";

export const ProcessAccess = { terminate: 0x1, setQuota: 0x100, query: 0x1000, wait: 0x10_0000 } as const;
const WAIT_TIMEOUT = 0x102;
const TOKEN_ELEVATION = 20;
const SNAPSHOT_OF_PROCESSES = 0x2;
/** PROCESSENTRY32W, on 64 bits. */
const ENTRY = { bytes: 568, pidAt: 8, parentAt: 32 };

/** A process that has exited can still be opened while anyone holds a handle to it. */
export function isAlive(process: api.Pointer): boolean {
  return api.WaitForSingleObject(process, 0) === WAIT_TIMEOUT;
}

/** When a live process was created, as a FILETIME in decimal. */
export function creationTime(pid: number): string | undefined {
  const process = api.OpenProcess(ProcessAccess.query | ProcessAccess.wait, 0, pid);
  if (!process) return undefined;
  const created = Buffer.alloc(8);
  const unused = Buffer.alloc(8);
  const isKnown = isAlive(process) && api.GetProcessTimes(process, created, unused, unused, unused);
  api.CloseHandle(process);
  return isKnown ? String(created.readBigUInt64LE()) : undefined;
}

/** A process keeps its parent's pid after that has been given out again, so one older than `parent` is not its child. */
export function childrenOf(parent: number): number[] {
  const pids: number[] = [];
  const entry = Buffer.alloc(ENTRY.bytes);
  entry.writeUInt32LE(ENTRY.bytes);
  const snapshot = api.CreateToolhelp32Snapshot(SNAPSHOT_OF_PROCESSES, 0);
  for (let isRead = api.Process32First(snapshot, entry); isRead; isRead = api.Process32Next(snapshot, entry))
    if (entry.readUInt32LE(ENTRY.parentAt) === parent) pids.push(entry.readUInt32LE(ENTRY.pidAt));
  api.CloseHandle(snapshot);
  const since = creationTime(parent);
  return since === undefined ? [] : pids.filter((pid) => BigInt(creationTime(pid) ?? 0) >= BigInt(since));
}

export function isElevated(): boolean {
  const answer = Buffer.alloc(4);
  api.withOwnToken((token) => api.GetTokenInformation(token, TOKEN_ELEVATION, answer, answer.length, Buffer.alloc(4)));
  return answer.readUInt32LE() !== 0;
}
