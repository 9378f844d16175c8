/** The typed client of the loopback API. It loads the schemas only when it must, so that the CLI starts quickly. */
import { Agent, type IncomingMessage, type RequestOptions } from "node:http";
import type { Duplex } from "node:stream";
import { errnoOf, MeshError } from "../base/errors.js";
import { parseInput, parseReply } from "../base/validate.js";
import { VERSION } from "../base/version.js";
import type { AnyOperation } from "../operations.js";
import type { Client } from "../rpc/caller.js";
import { clientHeaders, type ClientName } from "../base/client-name.js";
import { expectSuccess, readJson, send, toRequest, upgrade } from "../rpc/http.js";
import type { Input, Operation, Output } from "../rpc/operation.js";
import { scopedToken } from "../rpc/token.js";
import { locateDaemon, meshHome } from "../state/daemon-address.js";

export { locateDaemon, meshHome };

export type Route = AnyOperation["route"];
type OperationAt<R extends Route> = Extract<AnyOperation, { route: R }>;
export type InputAt<R extends Route> = Input<OperationAt<R>>;
export type OutputAt<R extends Route> = Output<OperationAt<R>>;

type Unchecked<Reply> = { [Field in keyof Reply]?: unknown };

interface CallOptions {
  machine?: string;
  signal?: AbortSignal;
  /** A stream's first frames, which are sent without waiting for the upgrade. */
  opening?: Buffer;
  /** For a stream to a machine: how long the daemon waits for a lost link to it. */
  reconnectSec?: number;
}

/** An operation of a machine also needs the machine to run it on. */
type Arguments<R extends Route> = OperationAt<R>["needs"] extends "owner"
  ? [input: InputAt<R>, options?: CallOptions & { machine?: undefined }]
  : [input: InputAt<R>, options: CallOptions & { machine: string }];

/** Shorter than the daemon's keep-alive time-out, so that a request never races its close. */
const IDLE_SOCKET_MS = 45_000;

/** Finds the daemon anew for every call, so it follows a daemon that starts late or restarts. */
export class DaemonClient {
  /** The front end that the audit trail names. */
  name: ClientName = "cli";
  readonly #agent = new Agent({ keepAlive: true, maxFreeSockets: 8, timeout: IDLE_SOCKET_MS });

  /** With a `scope` it sends a scoped token, and the daemon refuses whatever is outside that scope. */
  constructor(
    readonly home: string = meshHome(),
    private readonly scope?: Client,
  ) {}

  async call<R extends Route>(route: R, ...[input, options]: Arguments<R>): Promise<OutputAt<R>> {
    const answer = await this.#ask(route, input, options);
    if (options?.machine === undefined) return answer as OutputAt<R>;
    // The daemon passes another machine's answer on unread, so it is checked here.
    const { output } = await declarationOf(route);
    return (output ? parseReply(output, answer) : answer) as OutputAt<R>;
  }

  /** For a quick command that checks the field or two that it uses, since the schemas take longer to load than it runs. */
  async callUnchecked<R extends Route>(route: R, ...[input, options]: Arguments<R>): Promise<Unchecked<OutputAt<R>>> {
    return (await this.#ask(route, input, options)) ?? {};
  }

  /** For a reply that is read as it comes. */
  fetch<R extends Route>(route: R, ...[input, options]: Arguments<R>): Promise<IncomingMessage> {
    return this.#send(route, input, options).catch(rethrow);
  }

  async stream<R extends Route>(route: R, ...[input, options]: Arguments<R>): Promise<Duplex> {
    const { path } = toRequest(route, { reconnectSec: options?.reconnectSec, ...input }, options?.machine);
    return upgrade({ ...this.#connection(options), path }, options?.opening).catch(rethrow);
  }

  async #ask(route: Route, input: object, options: CallOptions = {}): Promise<unknown> {
    try {
      return await this.#send(route, input, options).then(readJson).catch(rethrow);
    } catch (error) {
      // Release 0.3.0 reports limits in zod's wording, so the input is checked again here.
      if (options.machine !== undefined && MeshError.from(error).is("invalid_argument"))
        parseInput((await declarationOf(route)).input, input);
      throw error;
    }
  }

  async #send(route: string, input: object, options: CallOptions = {}): Promise<IncomingMessage> {
    const { body, ...line } = toRequest(route, input, options.machine);
    return expectSuccess(await send({ ...this.#connection(options), ...line }, body)).catch((error: unknown) => {
      throw error instanceof MeshError ? this.#withRestartAdvice(error) : error;
    });
  }

  /** An install leaves the old daemon running, which refuses a new field or route as if it were a mistake. */
  #withRestartAdvice(error: MeshError): MeshError {
    if (!error.is("invalid_argument", "not_found") || locateDaemon(this.home).version === VERSION) return error;
    const advice = `The daemon here does not run mesh ${VERSION} yet, which this may need. Run: mesh restart`;
    return MeshError.fromDetail({ ...error.toJSON(), suggestion: `${error.suggestion} ${advice}` }, error.status);
  }

  #connection({ signal }: CallOptions = {}): RequestOptions {
    const { url, token } = locateDaemon(this.home);
    const headers = {
      ...clientHeaders(this.name),
      authorization: `Bearer ${this.scope ? scopedToken(token, this.scope) : token}`,
    };
    return { host: "127.0.0.1", port: new URL(url).port, agent: this.#agent, headers, signal };
  }
}

async function declarationOf(route: Route): Promise<Operation> {
  const { OPERATIONS } = await import("../operations.js");
  return OPERATIONS.find((operation) => operation.route === route) as Operation;
}

function rethrow(error: unknown): never {
  if (error instanceof MeshError || errnoOf(error) === "ABORT_ERR") throw error;
  if ((error as NodeJS.ErrnoException).syscall === "connect") {
    const message = `The mesh daemon is running, but the connection to it was refused (${errnoOf(error)}).`;
    throw new MeshError("daemon_unreachable", message);
  }
  throw new MeshError("link_lost", "The connection ended before the answer was complete.");
}
