import type { z } from "zod";
import { MeshError } from "./errors.js";
import { describeOddCharacter, exactCount, exactSize, exactTime } from "./text.js";

type Bound = z.core.$ZodRawIssue<z.core.$ZodIssueTooBig | z.core.$ZodIssueTooSmall>;

const TYPES: Record<string, string> = {
  string: "text",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
  object: "an object",
  record: "an object",
};

/** For `safeParse`. A schema's own message comes before these, and zod's after. */
export const PLAIN_WORDS: z.core.ParseContext<z.core.$ZodIssue> = {
  error(issue) {
    switch (issue.code) {
      case "too_big":
        return describeBound(issue, issue.inclusive ? "at most" : "less than", Number(issue.maximum));
      case "too_small":
        return describeBound(issue, issue.inclusive ? "at least" : "more than", Number(issue.minimum));
      case "invalid_type":
        return issue.input === undefined ? "must be given" : `must be ${TYPES[issue.expected] ?? issue.expected}`;
      case "invalid_value":
        return `must be one of ${issue.values.map(String).join(", ")}`;
      default:
        return undefined;
    }
  },
};

/** A number's unit is the end of its field's name, as in ttlSec and await_ms. */
function describeBound({ code, origin, path }: Bound, relation: string, limit: number): string {
  if (origin === "string" || origin === "array") {
    if (code === "too_small" && limit === 1) return "must not be empty";
    return `must have ${relation} ${exactCount(limit, origin === "string" ? "character" : "item")}`;
  }
  const field = String(path?.at(-1));
  if (/(Sec|_sec)s?$/.test(field)) return `must be ${relation} ${exactTime(limit * 1000)}`;
  if (/(Ms|_ms)$/.test(field)) return `must be ${relation} ${exactTime(limit)}`;
  return `must be ${relation} ${/(Bytes|_bytes)$/.test(field) ? exactSize(limit) : exactCount(limit)}`;
}

/** The first problem of each field, by its path. The key is empty for a problem of the whole value. */
function problemsOf(issues: readonly z.core.$ZodIssue[]): Record<string, string> {
  const problems = new Map<string, string>();
  for (const issue of issues.slice(0, 5)) {
    let message = issue.code === "invalid_key" ? (issue.issues[0]?.message ?? issue.message) : issue.message;
    const odd = issue.code === "unrecognized_keys" && describeOddCharacter(issue.keys.join());
    if (odd) message += `, which holds ${odd}`;
    const path = issue.path.map(String).join(".").slice(0, 200);
    if (!problems.has(path)) problems.set(path, message.slice(0, 500));
  }
  return Object.fromEntries(problems);
}

function describeProblems(problems: [path: string, problem: string][]): string {
  const described = problems.map(([path, problem]) => (path ? `${path}: ${problem}` : problem));
  return described.join("; ").slice(0, 1000);
}

export function describeIssues(issues: readonly z.core.$ZodIssue[]): string {
  return describeProblems(Object.entries(problemsOf(issues)));
}

/** The error's details say what is wrong with each field. */
export function parseInput<Schema extends z.ZodType>(schema: Schema, value: unknown): z.output<Schema> {
  const result = schema.safeParse(value, PLAIN_WORDS);
  if (result.success) return result.data;
  const { issues } = result.error;
  throw new MeshError("invalid_argument", `${describeIssues(issues)}.`, { details: problemsOf(issues) });
}

/** Renames the fields in an error from `parseInput` to what the user typed: a command's flags, or a tool's arguments. */
export function renameFields(error: MeshError, nameOf: (field: string) => string | undefined): MeshError {
  if (!error.is("invalid_argument") || !error.details) return error;
  const problems = Object.entries(error.details).map(([path, problem]): [string, string] => [
    nameOf(path.replace(/\.\d+$/, "")) ?? path,
    problem,
  ]);
  return new MeshError("invalid_argument", `${describeProblems(problems)}.`, error);
}

export function parseReply<Schema extends z.ZodType>(schema: Schema, value: unknown): z.output<Schema> {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  throw new MeshError("bad_reply", `The other machine's reply is malformed: ${describeIssues(result.error.issues)}.`);
}
