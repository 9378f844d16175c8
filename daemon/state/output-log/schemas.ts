/** How a log is asked for, and what comes back. Jobs, cut commands and closed terminals all have one. */
import { z } from "zod";
import { Count, Pattern, View, WaitSec } from "../../base/schemas.js";

export const PAGE_BYTES = 16 * 1024;
export const DEFAULT_WAIT_SEC = 30;

export const LogStatus = z.enum(["running", "exited", "cancelled", "unknown"]);

export const ReadLog = z.strictObject({
  offsetBytes: Count.optional().describe("From the log's first byte; the tail by default"),
  maxBytes: z
    .int()
    .min(4)
    .max(1024 * 1024)
    .optional(),
  waitSec: WaitSec.optional().describe("Wait for waitFor, or else for output past the offset"),
  encoding: z.enum(["utf8", "base64"]).optional(),
  view: View.optional().describe("text has no escape codes, and each redrawn line in its last state"),
  tailLines: Count.optional().describe("Only the last lines"),
  grep: Pattern.optional().describe("Only the lines that match, from the offset or the log's start"),
  contextLines: Count.max(20).optional().describe("Lines to add on each side of a match of grep"),
  waitFor: Pattern.optional().describe(`Wait for a line that matches, ${DEFAULT_WAIT_SEC} s by default`),
});

export const Page = z.object({
  status: LogStatus,
  exitCode: z.int().nullable(),
  content: z.string(),
  invalidUtf8: z.boolean().optional().describe("The content has U+FFFD in place of bytes that were not UTF-8"),
  offsetBytes: z.int(),
  nextOffsetBytes: z.int(),
  logBytes: z.int(),
  hasMore: z.boolean(),
  truncated: z.boolean(),
  skippedBytes: z.int().describe("Dropped between the offset asked for and this page"),
  matched: z.boolean().optional().describe("Whether waitFor was found"),
  matchedLine: z.string().optional(),
});

export type ReadLog = z.infer<typeof ReadLog>;
export type Page = z.infer<typeof Page>;
