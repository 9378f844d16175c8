import { randomBytes } from "node:crypto";
import type { AddressInfo } from "node:net";
import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { errnoOf, MeshError, messageOf } from "../../base/errors.js";
import type { Log } from "../../base/log.js";
import type { Audit } from "../../state/audit.js";
import type { AccessRequest, Authorize, Client, LocalCaller, Named } from "../caller.js";
import { readClientName, type ClientName } from "../../base/client-name.js";
import { callerGone, createApp, mount, pathOf, withRawBodies } from "../http-server.js";
import type { MachineClient } from "../machine-client.js";
import { clientRoute, fitsPath, type Operation } from "../operation.js";
import type { Exchange } from "../router.js";
import { readToken } from "../token.js";
import { lingerOverUnreadBodies } from "./linger.js";
import { proxyRequest, PROXY } from "./proxy.js";

const DEFAULT_API_PORT = 8780;
const BODY_LIMIT = 32 * 1024 * 1024;
const LOOPBACK_HOST = /^(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?$/i;

interface Dependencies {
  self: Named;
  operations: readonly Operation[];
  authorize: Authorize;
  machines: MachineClient;
  audit: Audit;
  log: Log;
}

type LocalHandler = (input: Record<string, unknown>, caller: LocalCaller, exchange: Exchange) => unknown;

/** The API on 127.0.0.1. It serves the owner's operations itself, and passes the rest on to a machine. */
export class LoopbackServer {
  readonly token = randomBytes(32).toString("base64url");
  /** Set once it is listening. */
  port = 0;
  readonly #app: FastifyInstance;
  readonly #clients = new WeakMap<FastifyRequest, Client>();

  constructor(private readonly deps: Dependencies) {
    const { operations, machines, log } = deps;
    this.#app = createApp(log, BODY_LIMIT, (failure, request) => suggestMethod(operations, failure, request));
    lingerOverUnreadBodies(this.#app.server);
    this.#app.server.prependListener("request", (_request, response) =>
      response.setHeader("x-content-type-options", "nosniff"),
    );
    this.#app.addHook("onRequest", (request, _reply, done) => {
      this.#clients.set(request, authenticate(request, this.token));
      done();
    });
    withRawBodies(this.#app, (scope) =>
      scope.all<{ Params: { machine: string } }>("/v1/machines/:machine/*", async (request, reply) => {
        const { machine } = request.params;
        this.#require(request, { operation: PROXY, input: { machine } });
        await proxyRequest(reply, machines.resolve(machine, { client: clientNameOf(request) }), machines, operations);
      }),
    );
  }

  serve(operation: Operation, handler: LocalHandler): void {
    const { self, audit } = this.deps;
    const isAdministration = !operation.machines && !operation.route.startsWith("GET ");
    mount(this.#app, operation, async (input, exchange, reply) => {
      this.#require(reply.request, { operation, input });
      const detail = {};
      const caller = this.#callerOf(reply, detail);
      const handle = (): unknown => handler(input, caller, exchange);
      const output = await (isAdministration ? audit.onBehalfOf(caller.client, handle) : handle());
      if (operation.audit)
        audit.record({ id: self.id, name: self.name, client: caller.client }, operation.audit, "ok", detail);
      return output;
    });
  }

  /** A port from the settings must be free. If only the default is busy, any other will do. */
  async listen(setting: number | undefined): Promise<void> {
    const listenOn = async (port: number): Promise<void> => {
      await this.#app.listen({ host: "127.0.0.1", port });
      this.port = (this.#app.server.address() as AddressInfo).port;
    };
    try {
      await listenOn(setting ?? DEFAULT_API_PORT);
    } catch (error) {
      if (!["EADDRINUSE", "EACCES"].includes(errnoOf(error) ?? "")) throw error;
      if (setting !== undefined) {
        throw new MeshError("port_in_use", `Cannot serve the API on port ${setting}: ${messageOf(error)}.`, {
          suggestion: "Free that port, or set MESH_API_PORT to another (0 picks a free one).",
        });
      }
      await listenOn(0);
    }
  }

  /** Takes no more connections. Requests in progress go on, so that they can be told why they end. */
  stop(): void {
    this.#app.server.close();
  }

  #refusal(request: FastifyRequest, what: Pick<AccessRequest, "operation" | "input">): MeshError | undefined {
    return this.deps.authorize({ caller: this.deps.self.id, client: this.#clients.get(request), ...what });
  }

  #require(request: FastifyRequest, what: Pick<AccessRequest, "operation" | "input">): void {
    const refusal = this.#refusal(request, what);
    if (refusal) throw refusal;
  }

  #callerOf(reply: FastifyReply, detail: object): LocalCaller {
    return {
      client: clientNameOf(reply.request),
      signal: callerGone(reply),
      isScoped: this.#clients.get(reply.request)?.machines !== undefined,
      mayUse: (machine) => !this.#refusal(reply.request, { operation: PROXY, input: { machine } }),
      refuseIfScoped: () => this.#require(reply.request, { operation: { ...PROXY, machines: undefined } }),
      note: (more) => Object.assign(detail, more),
    };
  }
}

function clientNameOf({ headers }: FastifyRequest): ClientName {
  return readClientName(headers) ?? "rest";
}

/** `curl` without a body sends GET. The failure stays a 404, which clients already expect. */
function suggestMethod(operations: readonly Operation[], failure: MeshError, request: FastifyRequest): MeshError {
  if (!failure.is("not_found")) return failure;
  const routes = operations.flatMap((operation) => clientRoute(operation) ?? []);
  const methods = routes.filter((route) => fitsPath(route, pathOf(request))).map((route) => route.split(" ")[0]);
  if (methods.length === 0 || methods.includes(request.method)) return failure;
  return new MeshError("not_found", failure.message, { suggestion: `That path takes ${methods.sort().join(" or ")}.` });
}

/** Without these checks any web page, or any other user of this machine, would have a shell on the whole fleet. */
function authenticate({ headers, routeOptions }: FastifyRequest, daemonToken: string): Client {
  // A page that rebinds its own name to 127.0.0.1 still sends that name.
  if (!LOOPBACK_HOST.test(headers.host ?? ""))
    throw new MeshError("forbidden_origin", "The Host header is not a loopback address.");
  if (headers.origin !== undefined)
    throw new MeshError("forbidden_origin", "Requests with an Origin header are refused.");
  if (routeOptions.url === "/v1/health") return {};

  const client = readToken(daemonToken, /^bearer +(\S+)$/i.exec(headers.authorization ?? "")?.[1] ?? "");
  if (client) return client;
  throw new MeshError("unauthorized", "The token is missing or wrong. It is new at each start of the daemon.");
}
