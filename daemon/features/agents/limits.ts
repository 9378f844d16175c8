/** The bounds on helper agents, and the words for them, for code that must not load the schemas too. */
import { MAX_WAIT_SEC } from "../../base/limits.js";

export const AGENT_LIMITS = {
  livePerMachine: 16,
  livePerOwner: 4,
  opensPerMinute: 10,
  sendsPerMinute: 30,
  othersPerMinute: 240,
  tags: 20,
  tagCharacters: 64,
  textBytes: 32 * 1024,
  pageBytes: 16 * 1024,
  eventTextBytes: 2 * 1024,
  sendAwaitMs: 5000,
  readAwaitMs: MAX_WAIT_SEC * 1000,
  defaultTurnMs: 15 * 60_000,
  maxTurnMs: 60 * 60_000,
  defaultIdleSecs: 1800,
  minIdleSecs: 60,
  /** With the check of a Docker image, still inside the 50 s that an MCP call has. */
  startMs: 40_000,
  cancelGraceMs: 5000,
  /** More than a model writes in an hour. */
  turnBytes: 4 * 1024 * 1024,
  storedBytes: 16 * 1024 * 1024,
  keptDays: 7,
  keptPerOwner: 100,
};

// For a test whose daemon runs in a process of its own.
Object.assign(AGENT_LIMITS, JSON.parse(process.env.MESH_TEST_AGENT_LIMITS ?? "{}"));

export const HELPER_ID = /^agent-[0-9a-f]{12}$/;
export const HELPER_STATES = ["starting", "idle", "running", "closed", "failed", "interrupted"] as const;
export const WATCHED_KINDS = ["tool", "thinking", "stats", "end", "message"] as const;
export const EVENT_KINDS = ["prompt", ...WATCHED_KINDS, "state"] as const;

export function isLiveState(state: string): boolean {
  return state === "starting" || state === "idle" || state === "running";
}
