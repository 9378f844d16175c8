import { freemem } from "node:os";
import { runProgram } from "./run-program.js";

/** What programs could get without swapping. On macOS Node counts only free pages, which the cache keeps near zero. */
export async function availableMemory(deadlineMs: number): Promise<number> {
  if (process.platform !== "darwin") return freemem();
  const result = await runProgram("/usr/bin/vm_stat", [], deadlineMs).catch(() => undefined);
  return parseVmStat(result?.stdout ?? "") || freemem();
}

/** Speculative pages are read-ahead, which vm_stat leaves out of the free ones. */
export function parseVmStat(output: string): number {
  const pageBytes = Number(/page size of (\d+) bytes/.exec(output)?.[1] ?? 0);
  const counts = [...output.matchAll(/^Pages (?:free|inactive|speculative): +(\d+)/gm)];
  return pageBytes * counts.reduce((sum, [, pages]) => sum + Number(pages), 0);
}
