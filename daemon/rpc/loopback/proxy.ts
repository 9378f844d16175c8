/** Passes `/v1/machines/:machine/REST` on to that machine's `/v1/REST`, without looking at bodies. */
import { request as httpRequest, type IncomingHttpHeaders, type IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";
import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { onAbort } from "../../base/async.js";
import { MeshError } from "../../base/errors.js";
import { over, upgradeOn } from "../call.js";
import { acceptStream, callerGone, isUpgrade, withRawBodies } from "../http-server.js";
import { expectSuccess } from "../http.js";
import type { Machines } from "../machine-client.js";

/** Only these cross, in either direction. Above all, the token never leaves this machine. */
const PASSED_HEADERS =
  /^(content-(type|length|range)|transfer-encoding|range|accept-ranges|last-modified|mesh-[a-z-]+)$/;
/** A browser would run a peer's HTML or SVG as a page of this server's own. */
const API_TYPES = /^application\/(json|x-ndjson|octet-stream)(; ?charset=utf-8)?$/i;
/** Longer than any wait that a route lets its caller ask for. */
const ANSWER_DEADLINE_MS = 75_000;

export function mountProxy(app: FastifyInstance, machines: Machines): void {
  withRawBodies(app, (scope) =>
    scope.all<{ Params: { machine: string } }>("/v1/machines/:machine/*", async (request, reply) => {
      const machine = machines.resolve(request.params.machine);
      const stream = await machines.open(machine);
      const path = request.url.replace(/^.*?\/machines\/[^/]*/, "/v1");
      const pass = isUpgrade(request) ? splice : relay;
      await pass(request, reply, stream, path, machine.name).catch((error) => machines.explain(machine, error));
    }),
  );
}

/**
 * The two are joined only after the peer's 101. Were a refusal passed on raw, the peer could keep the client's
 * connection open, and would be sent its next request, token and all.
 */
async function splice(
  request: FastifyRequest,
  reply: FastifyReply,
  stream: Duplex,
  path: string,
  name: string,
): Promise<void> {
  const withdraw = onAbort(callerGone(reply), () => stream.destroy());
  await upgradeOn(stream, path, name, (request.raw.socket.read() as Buffer | null) ?? undefined).finally(withdraw);
  let socket: Duplex;
  try {
    socket = acceptStream(request, reply);
  } catch (error) {
    stream.destroy();
    throw error;
  }
  socket.pipe(stream).pipe(socket);
  socket.once("close", () => (socket.readableEnded && stream.readableEnded ? stream.end() : stream.destroy()));
  // Destroying a socket that has unread input would reset it, and lose the output that is still on its way.
  stream.once("close", () => socket.unpipe(stream).end().resume());
}

async function relay(
  request: FastifyRequest,
  reply: FastifyReply,
  stream: Duplex,
  path: string,
  name: string,
): Promise<void> {
  const outgoing = httpRequest({ ...over(stream), method: request.method, path, headers: passed(request.headers) });
  onAbort(callerGone(reply), () => stream.destroy());
  let deadline: NodeJS.Timeout | undefined;
  outgoing.once("finish", () => (deadline = setTimeout(() => reply.sent || stream.destroy(), ANSWER_DEADLINE_MS)));
  stream.once("close", () => clearTimeout(deadline));
  const lost = (): MeshError => new MeshError("link_lost", `Lost contact with ${name} before it answered.`);
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    const fail = (): void => reject(lost());
    request.raw.pipe(outgoing.once("response", resolve).on("error", fail).once("close", fail));
  });
  const status = response.statusCode ?? 0;
  if (status < 200 || status > 599) {
    stream.destroy();
    throw new MeshError("bad_reply", `${name} answered with the status ${status}.`);
  }
  const release = (): void => {
    request.raw.unpipe(outgoing).resume();
    stream.destroy();
  };
  // These two are read, since they are how an older release refuses what it does not know.
  if ((status === 400 || status === 404) && request.method !== "HEAD") {
    await expectSuccess(response)
      .catch((error: unknown) => Promise.reject(error instanceof MeshError ? error : lost()))
      .finally(release);
  }
  const client = reply.hijack().raw;
  const headers = passed(response.headers);
  if (!API_TYPES.test(headers["content-type"] ?? "")) headers["content-type"] = "application/octet-stream";
  response.pipe(client.writeHead(status, headers));
  if (!response.headers["content-length"]) client.flushHeaders();
  // A reply of a stated length is owed in full. Waiting for a slow client is not the peer's stall.
  const isStalled = (): boolean => Boolean(response.headers["content-length"]) && !client.writableNeedDrain;
  const stall: NodeJS.Timeout = setTimeout(
    () => (isStalled() ? stream.destroy() : stall.refresh()),
    ANSWER_DEADLINE_MS,
  );
  response.on("data", () => stall.refresh());
  client.on("drain", () => stall.refresh());
  response.once("close", () => {
    // A reply that was cut short must not look whole.
    if (!response.complete) client.destroy();
    clearTimeout(stall);
    release();
  });
}

function passed(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => PASSED_HEADERS.test(name)));
}
