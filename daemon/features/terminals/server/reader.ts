/** Reads a terminal for an agent. A read changes nothing, so the same one gives the same answer. */
import { setTimeout as sleep } from "node:timers/promises";
import { MeshError } from "../../../base/errors.js";
import { TextPattern } from "../../../base/text-pattern.js";
import type { Reading } from "../api.js";
import { answerTo } from "./echo.js";
import type { SupervisorRead } from "./folder.js";
import { plainText } from "../../../base/terminal-text/plain-text.js";
import type { Session } from "./session.js";

const PAGE_BYTES = 16 * 1024;
/** The most output that one page of text may be made from, and that a pattern is tried on. */
const WINDOW_BYTES = 256 * 1024;
const LINE_CONTEXT_BYTES = 4096;
const DEFAULT_TIMEOUT_MS = 1500;
const QUIET_MS = 300;
const CHECK_MS = 20;
const PATTERN_MS = 250;
/** How soon a line editor echoes a line that was waiting for its prompt. */
const ECHO_MS = 200;

/** `to` is the sequence number that it reaches. */
type Page = Pick<Reading, "output" | "cursor"> & { to: number };
type Client = { readonly destroyed: boolean };

export async function readTerminal(session: Session, query: SupervisorRead, client: Client): Promise<Reading> {
  const { after = 0, view = "text" } = query;
  const { history } = session;
  // The exit takes one sequence number, after the last byte.
  const newest = (): number => history.settled + (session.exitCode === undefined ? 0 : 1);
  if (after > Math.max(newest(), history.end)) {
    throw new MeshError("invalid_argument", `after is ${after}, but this terminal has only reached ${newest()}.`, {
      suggestion: "Pass the lastSequence of the previous read, or leave it out.",
    });
  }
  const returnedBecause = await wait(session, query, client);

  const { exitCode } = session;
  const from = view === "screen" ? after : Math.max(after, history.start);
  const settled = Math.max(history.settled, from);
  const { to, ...content } =
    view === "screen" ? await screenPage(session, from) : page(session, from, view, PAGE_BYTES);
  const events: Reading["events"] = [];
  if (from > after) events.push({ sequence: from, type: "gap", bytes: from - after });
  if (to > from) events.push({ sequence: to, type: "output", bytes: to - from });
  if (exitCode !== undefined && to === history.end) events.push({ sequence: to + 1, type: "exit", exitCode });
  return {
    ...content,
    events,
    lastSequence: events.at(-1)?.sequence ?? after,
    hasMore: to < settled,
    returnedBecause,
    status: exitCode === undefined ? "running" : "exited",
    exitCode: exitCode ?? null,
  };
}

async function wait(session: Session, query: SupervisorRead, client: Client): Promise<Reading["returnedBecause"]> {
  const { after = 0, timeoutMs = DEFAULT_TIMEOUT_MS, waitFor, view = "text" } = query;
  const { history, lastWrite } = session;
  const pattern = waitFor === undefined ? undefined : new TextPattern(waitFor, PATTERN_MS);
  const typed = query.skipEcho && lastWrite?.sequence === after ? lastWrite.text : "";
  const hasPrompt = typed !== "" && plainText("", lineBefore(history, after), session.screen.size.cols) !== "";
  /** Set while a match may be a prompt that is about to get an echo. */
  let matchedAt: number | undefined;
  const deadline = performance.now() + timeoutMs;
  let overlap = 0;
  for (let checked = -1; ;) {
    const started = performance.now();
    const hasExited = session.exitCode !== undefined;
    let restMs = 0;
    if (pattern && checked < history.settled) {
      const from = Math.max(after, history.start, history.cutBefore(checked - overlap));
      const { output, to } = view === "screen" ? await screenPage(session, 0) : page(session, from, view, Infinity);
      // Each search overlaps the last, for a match that spans them.
      overlap = to < history.settled ? Math.floor((to - from) / 4) : WINDOW_BYTES / 4;
      checked = to;
      const triedAt = performance.now();
      const { text, isEchoDue } = answerTo(from === after ? typed : "", output, hasPrompt);
      const isMatch = pattern.search([text])[0] !== -1;
      if (isMatch && !isEchoDue) return "matched";
      matchedAt = isMatch ? (matchedAt ?? triedAt) : undefined;
      // Resting after a slow pattern leaves most of the time to the terminal and its other readers.
      restMs = (performance.now() - triedAt) * 3;
    }
    if (matchedAt !== undefined && (hasExited || started - matchedAt >= ECHO_MS)) return "matched";
    const isBehind = waitFor !== undefined && checked < history.settled;
    if (hasExited && !isBehind) return "exited";
    // Silence does not end a wait for a pattern.
    if (waitFor === undefined && history.settled > after) {
      if (started - session.outputAt >= QUIET_MS) return "quiet";
      if (view !== "screen" && history.settled - after > (view === "raw" ? PAGE_BYTES : WINDOW_BYTES))
        return "page_full";
    }
    if (performance.now() >= deadline || client.destroyed) return "timeout";
    await sleep(Math.max(restMs, isBehind ? 0 : CHECK_MS));
  }
}

async function screenPage({ history, screen }: Session, from: number): Promise<Page> {
  const { settled } = history;
  const { behind, ...content } = await screen.text();
  return { ...content, to: Math.max(settled - behind, from) };
}

function page(session: Session, from: number, view: "text" | "raw", mostBytes: number): Page {
  /** Undefined when that many bytes of output do not fit. */
  const pageOf = (span: number): Page | undefined => {
    const cut = session.history.cutBefore(from + span);
    const to = cut > from ? cut : Math.max(from, Math.min(from + span, session.history.settled));
    const output = render(session, from, to, view);
    if (output === undefined) return undefined;
    return view === "raw" || Buffer.byteLength(output) <= mostBytes || span < 256 ? { output, to } : undefined;
  };
  let span = Math.min(mostBytes, WINDOW_BYTES);
  let best = pageOf(span);
  // Colours and redrawn lines make text far shorter than its bytes, so a page may take in many more of them.
  while (best && view === "text" && span < WINDOW_BYTES && best.to < session.history.settled) {
    span *= 2;
    const larger = pageOf(span);
    if (!larger) break;
    best = larger;
  }
  while (!best) {
    span = Math.floor(span / 2);
    best = pageOf(span);
  }
  return best;
}

function render({ history, screen }: Session, from: number, to: number, view: "text" | "raw"): string | undefined {
  const output = history.slice(from, to).toString();
  if (view === "raw" || output === "") return output;
  return plainText(lineBefore(history, from), output, screen.size.cols);
}

/** The start of the line that the output from `sequence` continues. */
function lineBefore(history: Session["history"], sequence: number): string {
  const before = history.slice(history.cutBefore(sequence - LINE_CONTEXT_BYTES), sequence);
  return before.subarray(before.lastIndexOf("\n") + 1).toString();
}
