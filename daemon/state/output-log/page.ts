/** Reads a page of a log: by bytes here, and by lines or by a pattern in the log thread. */
import { isUtf8 } from "node:buffer";
import { pollUntil } from "../../base/async.js";
import { MeshError } from "../../base/errors.js";
import { TIMEOUTS } from "../../base/timeouts.js";
import { fromWholeCharacter, toWholeCharacter } from "../../base/utf8.js";
import type { Excerpt, LineQuery } from "./lines.js";
import { inLogThread } from "./log-thread.js";
import { DEFAULT_WAIT_SEC, PAGE_BYTES, type Page, type ReadLog } from "./schemas.js";
import { lastRunOf, listSegments, readLog, type Segment } from "./segments.js";

export interface StoredLog {
  folder: string;
  /** The width of the terminal that it is from. */
  cols?: number;
  state(): Pick<Page, "status" | "exitCode" | "logBytes" | "truncated">;
}

export async function readPage(log: StoredLog, query: ReadLog, signal: AbortSignal): Promise<Page> {
  const { waitFor, waitSec, tailLines, grep } = query;
  if (query.contextLines && grep === undefined)
    throw new MeshError("invalid_argument", "Context lines go around the matches of grep, which was not given.");
  if (waitFor === undefined) {
    const hasNews = ({ content, status }: Page): boolean => content !== "" || status !== "running";
    if (waitSec) await pollUntil(() => hasNews(bytePage(log, { ...query, maxBytes: 8 })), waitSec * 1000, signal);
    return page(log, query);
  }

  const { offset, line } = await waitForLine(log, query, waitFor, signal);
  const match = { matched: line !== undefined, matchedLine: line };
  const usual = await page(log, query);
  const showsMatch = offset >= usual.offsetBytes && offset < usual.nextOffsetBytes;
  if (!match.matched || showsMatch || grep !== undefined || tailLines !== undefined) return { ...usual, ...match };
  return { ...(await page(log, { ...query, offsetBytes: offset })), ...match };
}

async function waitForLine(
  log: StoredLog,
  query: ReadLog,
  pattern: string,
  signal: AbortSignal,
): Promise<{ offset: number; line?: string }> {
  const waitEnds = Date.now() + (query.waitSec ?? DEFAULT_WAIT_SEC) * 1000;
  const deadline = Math.max(waitEnds, Date.now() + TIMEOUTS.logSearch);
  for (let from = query.offsetBytes ?? 0; ;) {
    const before = log.state();
    const found = await inLogThread("find", { ...lineQuery(log, query, before.status), from, pattern, deadline });
    if (found.line !== undefined || before.status !== "running" || Date.now() >= waitEnds) return found;
    from = found.offset;
    const hasChanged = (): boolean => {
      const { logBytes, status } = log.state();
      return logBytes > before.logBytes || status !== "running";
    };
    await pollUntil(hasChanged, waitEnds - Date.now(), signal);
    signal.throwIfAborted();
  }
}

async function page(log: StoredLog, query: ReadLog): Promise<Page> {
  const { offsetBytes, tailLines, grep: pattern, contextLines = 0, view, encoding = "utf8" } = query;
  if (view !== "text" && tailLines === undefined && pattern === undefined) return bytePage(log, query);

  const state = log.state();
  const lines = lineQuery(log, query, state.status);
  lines.from = Math.min(lines.from, state.logBytes);
  const isTail = pattern === undefined && (tailLines !== undefined || offsetBytes === undefined);
  let excerpt: Excerpt;
  if (pattern !== undefined) {
    const search = { ...lines, pattern, deadline: Date.now() + TIMEOUTS.logSearch };
    excerpt = await inLogThread("grep", search, contextLines, tailLines);
  } else excerpt = await (isTail ? inLogThread("tail", lines, tailLines ?? Infinity) : inLogThread("head", lines));
  return {
    ...state,
    content: Buffer.from(excerpt.content).toString(encoding),
    invalidUtf8: (encoding === "utf8" && excerpt.invalidUtf8) || undefined,
    offsetBytes: excerpt.start,
    nextOffsetBytes: excerpt.end,
    logBytes: Math.max(state.logBytes, excerpt.end),
    hasMore: excerpt.hasMore,
    skippedBytes: isTail ? 0 : excerpt.start - lines.from,
  };
}

function lineQuery({ folder, cols }: StoredLog, query: ReadLog, status: Page["status"]): LineQuery {
  const { offsetBytes: from = 0, maxBytes = PAGE_BYTES, view = "raw" } = query;
  return { folder, cols, isGrowing: status === "running", view, from, maxBytes };
}

function bytePage(log: StoredLog, { offsetBytes, maxBytes = PAGE_BYTES, encoding = "utf8" }: ReadLog): Page {
  const { status, exitCode, logBytes, truncated } = log.state();
  const segments = listSegments(log.folder);
  const kept = segments.at(-1)?.end ?? 0;
  const wanted = Math.min(offsetBytes ?? Math.max(kept - maxBytes, lastRunOf(segments)), Math.max(kept, logBytes));
  const { start, bytes } = readLog(segments, wanted, maxBytes);

  const isText = encoding === "utf8";
  const fromWhole = isText && mayCutCharacter(segments, start) ? fromWholeCharacter(bytes) : bytes;
  // An incomplete last character is held back, unless its rest will never come.
  const end = start + bytes.length;
  const isFinal = end < kept ? bytes.length < maxBytes : status !== "running";
  const content = isText && !isFinal ? toWholeCharacter(fromWhole) : fromWhole;
  const offset = end - fromWhole.length;
  return {
    status,
    exitCode,
    content: content.toString(encoding),
    invalidUtf8: (isText && !isUtf8(content)) || undefined,
    offsetBytes: offset,
    nextOffsetBytes: offset + content.length,
    logBytes: Math.max(kept, logBytes),
    hasMore: end < kept,
    truncated,
    skippedBytes: start - wanted,
  };
}

/** Whether the bytes before `offset` are gone, or end in the middle of a character. */
function mayCutCharacter(segments: Segment[], offset: number): boolean {
  const count = Math.min(offset, 3);
  if (count === 0) return false;
  const { start, bytes } = readLog(segments, offset - count, count);
  return start + bytes.length !== offset || toWholeCharacter(bytes).length < bytes.length;
}
