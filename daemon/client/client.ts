/** The typed client of the loopback API. It loads the schemas only when it must, so that the CLI starts quickly. */
import type { IncomingMessage, RequestOptions } from "node:http";
import type { Duplex } from "node:stream";
import { errnoOf, MeshError } from "../base/errors.js";
import type { Input, LocalKey, MachineKey, Reply } from "../operations.js";
import {
  errorIn,
  expectSuccess,
  isSuccess,
  parseReply,
  requestLine,
  send,
  upgrade,
  type Query,
  type Scalars,
} from "../rpc/http.js";
import { locateDaemon, meshHome } from "../state/daemon-address.js";
import { JsonCaller } from "./json-caller.js";

type Key = LocalKey | MachineKey;

/** A route of the machine API also needs the machine to run it on. */
type Call<K extends Key> = Input<K> & (K extends MachineKey ? { machine: string } : unknown) & { signal?: AbortSignal };

interface AnyCall {
  machine?: string;
  params?: Scalars;
  query?: Query;
  body?: unknown;
  signal?: AbortSignal;
}

/** Finds the daemon anew for every connection, so it follows a daemon that starts late or restarts. */
export class DaemonClient {
  readonly #caller = new JsonCaller(() => locateDaemon(this.home));

  constructor(readonly home: string = meshHome()) {}

  async call<K extends Key>(key: K, call: Call<K>): Promise<Reply<K>> {
    const { body: sent, signal } = call as AnyCall;
    const { status, body } = await this.#caller.send({ ...lineFor(key, call), body: sent, signal }).catch(explain);
    const reply = parseReply(body, status);
    if (!isSuccess(status)) {
      const error = errorIn(reply, status);
      // A machine on an earlier release states its limits in its validator's words.
      if ("machine" in call && error.is("invalid_argument"))
        (await import("../operations.js")).checkRequest(key, call as AnyCall);
      throw error;
    }
    // The daemon passes another machine's reply on unread, so it is checked here.
    return ("machine" in call ? (await import("../operations.js")).checkReply(key, reply) : reply) as Reply<K>;
  }

  /** For a reply that is read as it comes. */
  async fetch<K extends Key>(key: K, call: Call<K>): Promise<IncomingMessage> {
    return send(this.#options(key, call), (call as AnyCall).body)
      .then(expectSuccess)
      .catch(explain);
  }

  async stream<K extends Key>(key: K, call: Call<K>, opening?: Buffer): Promise<Duplex> {
    return upgrade(this.#options(key, call), opening).catch(explain);
  }

  #options(key: Key, call: AnyCall): RequestOptions {
    const { url, token } = locateDaemon(this.home);
    const headers = { authorization: `Bearer ${token}` };
    return {
      ...lineFor(key, call),
      host: "127.0.0.1",
      port: new URL(url).port,
      headers,
      signal: call.signal,
      agent: false,
    };
  }
}

function lineFor(key: Key, { machine, params, query }: AnyCall): { method: string; path: string } {
  const { method, path } = requestLine(key, params, query);
  return { method, path: machine === undefined ? path : `/v1/machines/${encodeURIComponent(machine)}${path.slice(3)}` };
}

function explain(error: unknown): never {
  if (error instanceof MeshError || errnoOf(error) === "ABORT_ERR") throw error;
  if ((error as NodeJS.ErrnoException).syscall === "connect") {
    throw new MeshError(
      "daemon_unreachable",
      `The mesh daemon is running, but the connection to it was refused (${errnoOf(error)}).`,
    );
  }
  throw new MeshError("link_lost", "The connection ended before the answer was complete.");
}
