/** Passes `/v1/machines/:machine/REST` on to that machine's `/v1/REST`, without looking at bodies. */
import { request as httpRequest, type IncomingHttpHeaders, type IncomingMessage } from "node:http";
import type { Duplex } from "node:stream";
import type { FastifyInstance, FastifyReply, FastifyRequest } from "fastify";
import { MeshError } from "../../api/errors.js";
import { onAbort } from "../../async.js";
import { over } from "../../fleet/peer-call.js";
import { callerGone, isUpgrade, takeSocket, withRawBodies } from "../app.js";
import type { Machines } from "./machines.js";

/** Only these cross, in either direction. Above all, the token never leaves this machine. */
const PASSED_HEADERS =
  /^(content-(type|length|range)|transfer-encoding|range|accept-ranges|last-modified|mesh-[a-z-]+)$/;
/** Longer than any wait that a route lets its caller ask for. */
const ANSWER_DEADLINE_MS = 75_000;

export function mountForwarding(app: FastifyInstance, machines: Machines): void {
  withRawBodies(app, (scope) =>
    scope.all<{ Params: { machine: string } }>("/v1/machines/:machine/*", async (request, reply) => {
      const machine = machines.resolve(request.params.machine);
      const stream = await machines.open(machine);
      const path = request.url.replace(/^.*?\/machines\/[^/]*/, "/v1");
      if (isUpgrade(request)) splice(takeSocket(request, reply), stream, upgradeHead(request, path));
      else await relay(request, reply, stream, path, machine.name);
    }),
  );
}

function upgradeHead({ method, headers }: FastifyRequest, path: string): string {
  return `${method} ${path} HTTP/1.1\r\nHost: mesh\r\nConnection: upgrade\r\nUpgrade: ${headers.upgrade}\r\n\r\n`;
}

function splice(socket: Duplex, stream: Duplex, head: string): void {
  if (socket.destroyed) return void stream.destroy();
  stream.cork();
  stream.write(head, "latin1");
  socket.pipe(stream).pipe(socket);
  // By then the client's opening message has joined the head.
  process.nextTick(() => stream.uncork());
  const deadline = setTimeout(() => stream.destroy(), ANSWER_DEADLINE_MS);
  stream.once("data", () => clearTimeout(deadline));
  socket.once("close", () => (socket.readableEnded && stream.readableEnded ? stream.end() : stream.destroy()));
  // Destroying a socket that has unread input would reset it, and lose the output that is still on its way.
  stream.once("close", () => {
    clearTimeout(deadline);
    socket.unpipe(stream).end().resume();
  });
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
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    const lost = (): void => reject(new MeshError("link_lost", `Lost contact with ${name} before it answered.`));
    request.raw.pipe(outgoing.once("response", resolve).on("error", lost).once("close", lost));
  });
  const status = response.statusCode ?? 0;
  if (status < 200 || status > 599) {
    stream.destroy();
    throw new MeshError("bad_reply", `${name} answered with the status ${status}.`);
  }
  const client = reply.hijack().raw;
  response.pipe(client.writeHead(status, passed(response.headers)));
  if (!response.headers["content-length"]) client.flushHeaders();
  response.once("close", () => {
    // A reply that was cut short must not look whole.
    if (!response.complete) client.destroy();
    request.raw.unpipe(outgoing).resume();
    stream.destroy();
  });
}

function passed(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => PASSED_HEADERS.test(name)));
}
