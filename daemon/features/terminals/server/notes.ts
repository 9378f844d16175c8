/** The daemon's reading of a terminal's folder. A file may be damaged, and the machine may be out of descriptors. */
import { readFileSync } from "node:fs";
import { z } from "zod";
import { errnoOf, MeshError } from "../../../base/errors.js";
import { isShortage } from "../../../platform/processes.js";
import { Terminal } from "../api.js";

/** The last moment that has a four-digit year. */
const Moment = z.number().min(0).max(253_402_300_799_999);

export const ProcessNote = z.object({ pid: z.int().min(1), stamp: z.string(), isSudo: z.boolean().optional() });
export const EndNote = z.object({ exitCode: z.int(), endedAt: Moment });
export const RecordNote = Terminal.pick({ title: true, kind: true, cwd: true }).extend({
  owner: z.string(),
  ownerName: z.string(),
  createdAt: Moment,
  host: ProcessNote,
  socket: z.string(),
});

/** Undefined when the file is missing or damaged. */
export function readChecked<Note>(path: string, schema: z.ZodType<Note>): Note | undefined {
  try {
    return schema.parse(JSON.parse(readFileSync(path, "utf8")));
  } catch (error) {
    throwIfShortage(error);
    return undefined;
  }
}

/** A shortage says nothing about the terminal, so it must never read as the terminal's end. */
export function throwIfShortage(error: unknown): void {
  if (!isShortage(error)) return;
  throw new MeshError("cap_reached", `That machine is out of open files or memory (${errnoOf(error)}).`, {
    suggestion: "Its terminals go on. End something there that is no longer needed, then try again.",
  });
}
