import { Agent, request, type IncomingMessage, type RequestOptions } from "node:http";
import type { Duplex, Readable } from "node:stream";
import { clientHeaders } from "../../../base/client-name.js";
import { MeshError } from "../../../base/errors.js";
import { parseInput, parseReply } from "../../../base/validate.js";
import { expectSuccess, readJson, send, toRequest, upgrade } from "../../../rpc/http.js";
import type { Operation } from "../../../rpc/operation.js";
import type { Call } from "../protocol.js";

export interface ApiDependencies {
  loopback: { readonly port: number; readonly token: string };
  operations: readonly Operation[];
}

/** Shorter than the loopback server's keep-alive time-out, so that a request never races its close. */
const IDLE_SOCKET_MS = 45_000;
const MAX_REPLY_BYTES = 16 * 1024 * 1024;

/** Makes the page's calls on the loopback server, like any other client. The token goes no further than this. */
export class ApiClient {
  readonly #agent = new Agent({ keepAlive: true, timeout: IDLE_SOCKET_MS });

  constructor(private readonly deps: ApiDependencies) {}

  operationOf({ route }: Call): Operation {
    const operation = this.deps.operations.find((candidate) => candidate.route === route);
    if (operation) return operation;
    throw new MeshError("not_found", `There is no route ${route}.`, { suggestion: "Reload the page." });
  }

  /** With `body`, the call is an upload. The reply is checked, since a peer may have written it. */
  async call(call: Call, signal: AbortSignal, body?: Readable): Promise<unknown> {
    const { output } = this.operationOf(call);
    if (!output) throw new MeshError("invalid_argument", `${call.route} is a stream.`);
    const response = await (body ? this.#upload(call, signal, body) : this.fetch(call, signal));
    return parseReply(output, await readJson(response, MAX_REPLY_BYTES).catch(rethrow));
  }

  fetch(call: Call, signal: AbortSignal): Promise<IncomingMessage> {
    const { body, ...options } = this.#optionsFor(call, signal);
    return send(options, body).then(expectSuccess).catch(rethrow);
  }

  stream(call: Call, signal: AbortSignal): Promise<Duplex> {
    return upgrade(this.#optionsFor(call, signal)).catch(rethrow);
  }

  stop(): void {
    this.#agent.destroy();
  }

  #upload(call: Call, signal: AbortSignal, body: Readable): Promise<IncomingMessage> {
    const options = this.#optionsFor(call, signal);
    return new Promise<IncomingMessage>((resolve, reject) => body.pipe(request(options, resolve).on("error", reject)))
      .then(expectSuccess)
      .catch(rethrow);
  }

  #optionsFor(call: Call, signal: AbortSignal): RequestOptions & { body?: object } {
    const { port, token } = this.deps.loopback;
    parseInput(this.operationOf(call).input, call.input);
    const headers = { ...clientHeaders("web"), authorization: `Bearer ${token}` };
    const line = toRequest(call.route, call.input, call.machine);
    return { host: "127.0.0.1", port, agent: this.#agent, headers, signal, ...line };
  }
}

function rethrow(error: unknown): never {
  if (error instanceof MeshError) throw error;
  throw new MeshError("link_lost", "The connection ended before the answer was complete.");
}
