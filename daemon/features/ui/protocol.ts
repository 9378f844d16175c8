/**
 * What the page and its server say to each other. A browser makes only six HTTP requests to one server at a time,
 * too few for a fleet, so calls share one WebSocket.
 *
 *   POST /api/session      Authorization: the link's secret. Answers `{ session }`
 *   GET  /api/session      Whether the session still holds
 *   GET  /api/calls        A WebSocket of `CallMessage` and `ReplyMessage`
 *   GET  /api/stream       A WebSocket for the streamed `Call` in `?call=`. A binary message is a frame: its type
 *                          byte, then its payload. A text message is a `StreamMessage`
 *   PUT  /api/upload       A file's bytes, for `?machine=&path=`
 *   POST /api/downloads    Answers `{ url }`, which gives the file in `?machine=&path=` once
 */
import type { ErrorDetail } from "../../base/errors.js";
import type { AuditEntry } from "../audit/api.js";

/** A browser cannot add a header to a WebSocket, so it offers this protocol, and its session as a second one. */
export const SOCKET_PROTOCOL = "mesh-page";

/** The code that a WebSocket closes with when the server stops, and every session ends with it. */
export const SERVER_STOPPED = 4000;

/** One operation of the API. */
export interface Call {
  route: string;
  input: Record<string, unknown>;
  machine?: string;
}

/** Without a `call`, it cancels the one with that id. */
export interface CallMessage {
  id: number;
  call?: Call;
}

export type ReplyMessage = { id: number; output: unknown } | { id: number; error: ErrorDetail };

/** An audit trail comes as `entries`. The first message has none, and says that the trail has begun. */
export type StreamMessage = { entries: AuditEntry[] } | { error: ErrorDetail };
