/** Reading the files of the state folder. */
import { readFileSync } from "node:fs";
import { dirname } from "node:path";
import type { z } from "zod";
import { errnoOf, MeshError, tryParseJson } from "../base/errors.js";
import { describeIssues } from "../base/validate.js";

/** Undefined when the file is missing. */
export function readText(path: string): string | undefined {
  try {
    return readFileSync(path, "utf8").replace(/^\uFEFF/, "");
  } catch (error) {
    if (errnoOf(error) === "ENOENT") return undefined;
    throw damaged(path, `it cannot be read (${errnoOf(error)})`);
  }
}

export function readJson<Schema extends z.ZodType>(path: string, schema: Schema): z.output<Schema> | undefined {
  const text = readText(path);
  if (text === undefined) return undefined;
  const json = tryParseJson(text);
  if (json === undefined) throw damaged(path, "it is not complete JSON");
  const result = schema.safeParse(json);
  if (!result.success) throw damaged(path, describeIssues(result.error.issues));
  return result.data;
}

export function damaged(path: string, cause: string): MeshError {
  return new MeshError("state_damaged", `${path} is damaged: ${cause}. Nothing was changed.`, {
    suggestion: `Restore it from a backup. To start over as a new machine instead, move ${dirname(path)} away and pair again.`,
  });
}
