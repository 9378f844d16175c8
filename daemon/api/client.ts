/** The typed client of the loopback API. It loads the schemas only when it must, so that the CLI starts quickly. */
import { Agent, type IncomingMessage, type RequestOptions } from "node:http";
import type { Duplex } from "node:stream";
import type { Input, LocalKey, MachineKey, Reply } from "./contract.js";
import { errnoOf, MeshError } from "./errors.js";
import { expectSuccess, readJson, requestLine, send, upgrade, type Query, type Scalars } from "./exchange.js";
import { locateDaemon, meshHome, type DaemonAddress } from "./locate.js";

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

/** Finds the daemon anew for every call, so it follows a daemon that starts late or restarts. */
export class DaemonClient {
  // Idle sockets go long before the daemon would close them, so a request never races that close.
  readonly #agent = new Agent({ keepAlive: true, timeout: 5000 });

  #found: DaemonAddress | undefined;

  constructor(readonly home: string = meshHome()) {}

  async call<K extends Key>(key: K, call: Call<K>): Promise<Reply<K>> {
    const reply = await readJson(await this.fetch(key, call)).catch(explain);
    // The daemon passes another machine's reply on unread, so it is checked here.
    return ("machine" in call ? (await import("./contract.js")).checkReply(key, reply) : reply) as Reply<K>;
  }

  /** For a reply that is read as it comes. */
  async fetch<K extends Key>(key: K, call: Call<K>): Promise<IncomingMessage> {
    const options = { ...this.#options(key, call, true), agent: this.#agent };
    return send(options, (call as AnyCall).body)
      .then(expectSuccess)
      .catch(explain);
  }

  async stream<K extends Key>(key: K, call: Call<K>, opening?: Buffer): Promise<Duplex> {
    return upgrade({ ...this.#options(key, call), agent: false }, opening).catch(explain);
  }

  #options(key: Key, { machine, params, query, signal }: AnyCall, mayReuse = false): RequestOptions {
    const { url, token } = this.#locate(mayReuse);
    const { method, path } = requestLine(key, params, query);
    const prefix = machine === undefined ? "/v1" : `/v1/machines/${encodeURIComponent(machine)}`;
    const headers = { authorization: `Bearer ${token}` };
    return { host: "127.0.0.1", port: new URL(url).port, method, path: prefix + path.slice(3), headers, signal };
  }

  /** An open socket to the daemon last found still leads to that very process, so it needs no second look. */
  #locate(mayReuse: boolean): DaemonAddress {
    const name = this.#found && this.#agent.getName({ host: "127.0.0.1", port: new URL(this.#found.url).port });
    const isOpen = name !== undefined && this.#agent.freeSockets[name]?.some((socket) => !socket.destroyed);
    return (this.#found = mayReuse && isOpen && this.#found ? this.#found : locateDaemon(this.home));
  }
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
