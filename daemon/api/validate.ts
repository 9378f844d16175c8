import type { z } from "zod";
import { MeshError } from "./errors.js";

export function describeIssues(issues: readonly z.core.$ZodIssue[]): string {
  const described = issues.slice(0, 5).map((issue) => {
    const message = issue.code === "invalid_key" ? (issue.issues[0]?.message ?? issue.message) : issue.message;
    return issue.path.length > 0 ? `${issue.path.map(String).join(".")}: ${message}` : message;
  });
  return described.join("; ").slice(0, 1000);
}

export function parseInput<Schema extends z.ZodType>(schema: Schema, value: unknown): z.output<Schema> {
  const result = schema.safeParse(value);
  if (!result.success) throw new MeshError("invalid_argument", `${describeIssues(result.error.issues)}.`);
  return result.data;
}

export function parseReply<Schema extends z.ZodType>(schema: Schema, value: unknown): z.output<Schema> {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  throw new MeshError("bad_reply", `The other machine's reply is malformed: ${describeIssues(result.error.issues)}.`);
}
