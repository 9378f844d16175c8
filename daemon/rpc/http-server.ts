/** What the loopback server and the machine API have in common: strict schemas, one error shape, and upgrades. */
import { isUtf8 } from "node:buffer";
import { maxHeaderSize, ServerResponse, STATUS_CODES, type IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import Fastify, { type FastifyError, type FastifyInstance, type FastifyReply, type FastifyRequest } from "fastify";
import { ignore } from "../base/async.js";
import { MeshError } from "../base/errors.js";
import { STREAM_PROTOCOL } from "../base/frames.js";
import { exactSize } from "../base/text.js";
import type { Log } from "../base/log.js";
import { checkWholeBody, readInput } from "./input.js";
import type { Operation } from "./operation.js";
import type { Exchange } from "./router.js";

declare module "fastify" {
  interface FastifyContextConfig {
    operation?: Operation;
  }
}

const upgrades = new WeakSet<IncomingMessage>();

/** `advise` may replace an error with one that has a better suggestion. */
export function createApp(
  log: Log,
  bodyLimit: number,
  advise?: (failure: MeshError, request: FastifyRequest) => MeshError,
): FastifyInstance {
  const app = Fastify({
    bodyLimit,
    exposeHeadRoutes: false,
    forceCloseConnections: true,
    routerOptions: { maxParamLength: 1024 },
    frameworkErrors: (error, _request, reply) => sendError(reply, translate(error, bodyLimit)),
    clientErrorHandler: refuseUnreadable,
    // Schemas are zod's, so Fastify need not load its own compilers.
    schemaController: { compilersFactory: { buildValidator: unused, buildSerializer: unused } },
  });
  app.setErrorHandler((error: FastifyError, request, reply) => {
    const failure = translate(error, request.routeOptions.bodyLimit);
    if (failure.is("internal")) log.error({ route: request.routeOptions.url, stack: error.stack }, "request failed");
    sendError(reply, advise?.(failure, request) ?? failure);
  });
  app.setNotFoundHandler((request) => {
    throw new MeshError("not_found", `There is no route ${request.method} ${pathOf(request)}.`);
  });

  // Any content type is read as JSON, since `curl -d` says otherwise. The token already keeps web forms out.
  const parseJson = app.getDefaultJsonParser("error", "error");
  app.removeAllContentTypeParsers();
  app.addContentTypeParser("*", { parseAs: "buffer" }, (request, bytes: Buffer, done) => {
    if (bytes.length === 0) done(null, undefined);
    else if (isUtf8(bytes)) void parseJson(request, bytes.toString(), done);
    else done(new MeshError("invalid_argument", "The body is not valid UTF-8."));
  });

  // Node keeps upgrades from the router. Sending them through it means that no check can be skipped by asking for one.
  app.server.on("upgrade", (request: IncomingMessage, socket: Duplex, head: Buffer) => {
    socket.on("error", ignore);
    if (head.length > 0) socket.unshift(head);
    upgrades.add(request);
    const response = new ServerResponse(request);
    try {
      response.assignSocket(socket as Socket);
    } catch {
      // It was pipelined behind a request that still has the socket.
      socket.destroy();
      return;
    }
    response.shouldKeepAlive = false;
    response.once("finish", () => socket.end().resume());
    app.routing(request, response);
  });
  return app;
}

/** For a request that never reaches the router, so that its error has the same JSON shape as any other. */
function refuseUnreadable({ code }: { code: string }, socket: Socket): void {
  const error =
    code === "HPE_HEADER_OVERFLOW"
      ? new MeshError("too_large", `The request's URL and headers are over the limit of ${exactSize(maxHeaderSize)}.`)
      : new MeshError("invalid_argument", `The request could not be read as HTTP (${code}).`);
  const body = JSON.stringify({ error });
  const head = `HTTP/1.1 ${error.status} ${STATUS_CODES[error.status]}\r\nConnection: close\r\nContent-Type: application/json`;
  // In the middle of a reply, these bytes would be taken for part of it.
  const isReplying = (socket as { _httpMessage?: ServerResponse })._httpMessage?.headersSent;
  if (socket.writable && !isReplying) socket.write(`${head}\r\nContent-Length: ${body.length}\r\n\r\n${body}`);
  socket.destroy();
}

function unused(): never {
  throw new Error("routes are validated with zod");
}

function sendError(reply: FastifyReply, error: MeshError): void {
  void reply.code(error.status).type("application/json").send({ error });
}

function translate(error: FastifyError, bodyLimit: number): MeshError {
  if (error instanceof MeshError) return error;
  if (error.statusCode === 413)
    return new MeshError("too_large", `The request's body is over the limit of ${exactSize(bodyLimit)}.`);
  if (error.code === "FST_ERR_CTP_INVALID_JSON_BODY")
    return new MeshError("invalid_argument", "The body is not valid JSON.");
  return new MeshError((error.statusCode ?? 500) < 500 ? "invalid_argument" : "internal", error.message);
}

export function isUpgrade(request: FastifyRequest): boolean {
  return upgrades.has(request.raw);
}

/** Answers an upgrade, and hands over the stream. */
export function acceptStream(request: FastifyRequest, reply: FastifyReply): Duplex {
  if (!isUpgrade(request) || request.headers.upgrade?.toLowerCase() !== STREAM_PROTOCOL) {
    throw new MeshError("upgrade_required", "This route is a stream.");
  }
  const { socket } = request.raw;
  reply.hijack().raw.detachSocket(socket);
  socket.write(`HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: ${STREAM_PROTOCOL}\r\n\r\n`);
  return socket;
}

/** Aborts when the caller goes before it has its whole answer. */
export function callerGone(reply: FastifyReply): AbortSignal {
  const controller = new AbortController();
  const abort = (): void => controller.abort(new MeshError("link_lost", "The caller has gone."));
  if (reply.request.raw.socket.destroyed) abort();
  reply.raw.once("close", () => {
    if (!reply.raw.writableFinished) abort();
  });
  return controller.signal;
}

export function pathOf({ url }: FastifyRequest): string {
  return url.split("?", 1).join();
}

/** Mounts an operation. `handle` gets its input parsed, and never sees an unknown field. */
export function mount(
  app: FastifyInstance,
  operation: Operation,
  handle: (input: Record<string, unknown>, exchange: Exchange, reply: FastifyReply) => unknown,
): void {
  const [method = "", url = ""] = operation.route.split(" ");
  const addTo = (scope: FastifyInstance): unknown =>
    scope.route({
      method,
      url,
      config: { operation },
      bodyLimit: operation.bodyLimit,
      handler: async (request, reply) => await handle(readInput(operation, request), exchangeOf(reply), reply),
    });
  if (operation.rawBody) withRawBodies(app, addTo);
  else addTo(app);
}

function exchangeOf(reply: FastifyReply): Exchange {
  const { request, raw: response } = reply;
  return {
    upgrade: () => acceptStream(request, reply),
    header: (name) => request.headers[name]?.toString(),
    // The request must outlast a handler that fails, or the error could not be sent.
    body: () => request.raw.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>,
    setHeader: (name, value) => response.setHeader(name, value),
    respond(contentType, status = 200) {
      reply.hijack();
      response.writeHead(status, { "content-type": contentType }).flushHeaders();
      return response;
    },
  };
}

/** Routes mounted in `mount` read their bodies from the request themselves. */
export function withRawBodies(app: FastifyInstance, mount: (scope: FastifyInstance) => unknown): void {
  void app.register((scope, _options, done) => {
    // The caller's daemon checks too, since a target on an earlier release would not.
    scope.addHook("preParsing", (request, _reply, _payload, next) =>
      next(request.method === "PUT" ? checkWholeBody(request.headers) : null),
    );
    scope.removeAllContentTypeParsers();
    scope.addContentTypeParser("*", (_request, _payload, parsed) => parsed(null));
    mount(scope);
    done();
  });
}
