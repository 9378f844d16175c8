/** What a feature sees of the servers: it gives each of its operations a handler. */
import type { Duplex, Writable } from "node:stream";
import type { Caller, LocalCaller, PeerCaller } from "./caller.js";
import type { Operation, Output, Parsed } from "./operation.js";

/** The request's stream, for an operation whose input or reply is not one JSON document. */
export interface Exchange {
  /** Accepts the upgrade, and hands over the stream. */
  upgrade(): Duplex;
  header(name: string): string | undefined;
  /** The request's body, for an operation with `rawBody`. */
  body(): AsyncIterable<Buffer>;
  /** Adds a header to the reply, even to a failure. */
  setHeader(name: string, value: string | number): void;
  /** Sends the reply's head. The handler then writes the body and ends it. */
  respond(contentType: string, status?: number): Writable;
}

type CallerOf<Op extends Operation> = Op["needs"] extends "owner"
  ? LocalCaller
  : Op["needs"] extends "fleet" | "anyone"
    ? PeerCaller
    : Caller;

export type Handler<Op extends Operation> = (
  input: Parsed<Op>,
  caller: CallerOf<Op>,
  exchange: Exchange,
) => Output<Op> | Promise<Output<Op>>;

export interface Router {
  serve<Op extends Operation>(operation: Op, handler: Handler<Op>): void;
}

/** A part of the daemon that has something to end. */
export interface Stoppable {
  stop(): void | Promise<unknown>;
}
