/** Reads a terminal's files. A file may be damaged, and the machine may be out of descriptors. */
import { z } from "zod";
import { errnoOf, MeshError } from "../../../base/errors.js";
import { isShortage } from "../../../platform/processes.js";
import { readRecord, StoredProcess, StoredTime } from "../../../state/records.js";
import { Terminal } from "../api.js";

export const StoredEnd = z.object({ exitCode: z.int(), endedAt: StoredTime });
export const StoredRecord = Terminal.pick({ name: true, title: true, kind: true, cwd: true }).extend({
  isGuest: z.boolean().optional(),
  owner: z.string(),
  ownerName: z.string(),
  createdAt: StoredTime,
  host: StoredProcess,
  socket: z.string(),
});

/** Undefined when the file is missing or damaged. */
export function readTerminalFile<Content>(path: string, schema: z.ZodType<Content>): Content | undefined {
  return readRecord(path, schema, throwIfShortage).content;
}

/** A lack of descriptors or memory says nothing about the terminal, so it must never be reported as the terminal's end. */
export function throwIfShortage(error: unknown): void {
  if (!isShortage(error)) return;
  throw new MeshError("cap_reached", `That machine is out of open files or memory (${errnoOf(error)}).`, {
    suggestion: "Its terminals go on. End something there that is no longer needed, then try again.",
  });
}
