/** The client's side of following a helper. */
import type { IncomingMessage } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { MeshError } from "../base/errors.js";
import { isTransient } from "../base/retry.js";
import { parseReply } from "../base/validate.js";
import { HelperEvent, type FollowEvents } from "../features/agents/api.js";
import type { DaemonClient } from "./client.js";

/** Far more than an event takes, even when JSON escapes all of its text. */
const MAX_LINE_CHARACTERS = 64 * 1024;
/** Slow enough to stay well inside the allowance of calls. */
const RETRY_MS = 1000;

export interface Following extends FollowEvents {
  machine: string;
  session: string;
  signal?: AbortSignal;
  /** Hears of each failed try while a loss of contact is waited out, and of its end. */
  outage?: { note(error: unknown): void; end(): void };
}

/** Each event once and in order, until the turn asked for ends or the helper stops. */
export async function* followHelper(client: DaemonClient, following: Following): AsyncGenerator<HelperEvent> {
  const { machine, session, signal, outage, ...query } = following;
  for (let isLost = false; ; await sleep(RETRY_MS)) {
    try {
      const response = await client.fetch("GET /v1/agents/:session/follow", { session, ...query }, { machine, signal });
      isLost = false;
      outage?.end();
      for await (const event of readEvents(response)) {
        query.since = event.sequence;
        yield event;
      }
      return;
    } catch (error) {
      signal?.throwIfAborted();
      const isBroken = !(error instanceof MeshError);
      if (!isBroken && !isTransient(error) && !(isLost && error.is("rate_limited"))) throw error;
      outage?.note(error);
      isLost = true;
    }
  }
}

async function* readEvents(response: IncomingMessage): AsyncGenerator<HelperEvent> {
  let rest = "";
  for await (const text of response.setEncoding("utf8") as AsyncIterable<string>) {
    const lines = (rest + text).split("\n");
    rest = lines.pop() ?? "";
    if (rest.length > MAX_LINE_CHARACTERS) throw new MeshError("bad_reply", "The other machine sent an endless event.");
    for (const line of lines) if (line !== "") yield parseReply(HelperEvent, parseLine(line));
  }
}

function parseLine(line: string): unknown {
  try {
    return JSON.parse(line);
  } catch {
    throw new MeshError("bad_reply", "The other machine sent an event that is not JSON.");
  }
}
