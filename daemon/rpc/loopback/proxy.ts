/** Passes `/v1/machines/:machine/REST` on to that machine's `/v1/REST`, without looking at bodies. */
import { request as httpRequest, type IncomingHttpHeaders, type IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import { Readable, type Duplex } from "node:stream";
import type { FastifyReply } from "fastify";
import { z } from "zod";
import { onAbort } from "../../base/async.js";
import { MeshError, tryParseJson } from "../../base/errors.js";
import { MachineRef, ReconnectSec } from "../../base/schemas.js";
import { TIMEOUTS } from "../../base/timeouts.js";
import { parseInput } from "../../base/validate.js";
import { join } from "../../net/join.js";
import { isDetached, streamTimeout } from "../../net/resume/stream.js";
import { over, upgradeOn } from "../call.js";
import type { Destination } from "../caller.js";
import { clientHeaders } from "../../base/client-name.js";
import { missingFields, requireFeatures } from "../compatibility.js";
import { acceptStream, callerGone, isUpgrade } from "../http-server.js";
import { expectSuccess, hasJsonBody, readBody } from "../http.js";
import { fromQuery } from "../input.js";
import type { MachineClient } from "../machine-client.js";
import { fitsPath, operation, type Operation } from "../operation.js";
import type { OutgoingRequest } from "../outgoing-audit.js";

/** Only these cross, in either direction. Above all, the token never leaves this machine. */
const PASSED_HEADERS =
  /^(content-(type|length|range)|transfer-encoding|range|accept-ranges|last-modified|mesh-[a-z-]+)$/;
/** A browser would run a peer's HTML or SVG as a page of this server's own. */
const API_TYPES = /^application\/(json|x-ndjson|octet-stream)(; ?charset=utf-8)?$/i;

/** The part of any request's query that is for this daemon, and is not passed on. */
const OwnQuery = z.object({ reconnectSec: ReconnectSec.optional() });

/** Passing a request on, as `authorize` sees it. The machine that gets the request authorizes the rest. */
export const PROXY = operation({
  route: "ALL /v1/machines/:machine/*",
  summary: "Pass a request on to a machine",
  needs: "owner",
  machines: ({ machine }) => [machine],
  input: { machine: MachineRef },
});

export async function proxyRequest(
  reply: FastifyReply,
  machine: Destination,
  machines: MachineClient,
  operations: readonly Operation[],
): Promise<void> {
  const { request } = reply;
  const target = withoutOwnQuery(request.url.replace(/^.*?\/machines\/[^/]*/, "/v1"));
  const { reconnectSec } = parseInput(OwnQuery, fromQuery(OwnQuery, request.query as Record<string, unknown>));
  const [path = ""] = target.split("?", 1);
  const known = operations.find(({ route }) => route.startsWith(`${request.method} `) && fitsPath(route, path));
  const connection = await machines.connect(machine);

  let body: Readable = request.raw;
  if (known) {
    let fields = request.query as object;
    // A body is read only when it could hold a field that the machine is too old for.
    if (hasJsonBody(known.route) && missingFields(known, connection.release).length > 0) {
      const bytes = await readBody(request.raw, request.routeOptions.bodyLimit);
      // A body that is not JSON is passed on all the same, for the machine to refuse.
      fields = { ...(tryParseJson(bytes.toString()) as object) };
      body = Readable.from([bytes]);
    }
    requireFeatures(known, fields, machine.name, connection.release);
  }
  const stream = await connection.open(reconnectSec ?? known?.reconnectSec, known?.audit);
  const audited = machines.outgoing.begin(machine, known, {
    ...(request.query as object),
    ...parametersIn(known, path),
  });
  try {
    if (isUpgrade(request)) return await splice(reply, stream, target, machine, known, audited);
    await relay(body, reply, stream, target, machine, known && hasJsonBody(known.route) ? audited : undefined);
    audited?.watchAnswer(reply.raw);
  } catch (error) {
    audited?.fail(error);
    throw error;
  }
}

function parametersIn(known: Operation | undefined, path: string): Record<string, string | undefined> {
  const values = path.split("/");
  const names = known?.route.split("/") ?? [];
  return Object.fromEntries(
    names.flatMap((name, index) => (name.startsWith(":") ? [[name.slice(1), values[index]]] : [])),
  );
}

function withoutOwnQuery(url: string): string {
  const [path = "", query = ""] = url.split(/\?(.*)/s);
  const passed = query.split("&").filter((pair) => pair !== "" && pair.split("=", 1).join() !== "reconnectSec");
  return passed.length > 0 ? `${path}?${passed.join("&")}` : path;
}

/**
 * The two are joined only after the peer's 101. Were a refusal passed on raw, the peer could keep the client's
 * connection open, and would be sent its next request, token and all.
 */
async function splice(
  reply: FastifyReply,
  stream: Duplex,
  path: string,
  machine: Destination,
  known: Operation | undefined,
  audited: OutgoingRequest | undefined,
): Promise<void> {
  const { request } = reply;
  const isRaw = known?.stream === "bytes";
  if (!isRaw && !known?.halfCloses) stopWaitingOnceGone(request.raw.socket, stream);
  const stopWatching = onAbort(callerGone(reply), () => stream.destroy());
  const opening = (request.raw.socket.read() as Buffer | null) ?? undefined;
  audited?.readOpening(opening);
  await upgradeOn(stream, path, machine, opening).finally(stopWatching);
  let socket: Duplex;
  try {
    socket = acceptStream(request, reply);
  } catch (error) {
    stream.destroy();
    throw error;
  }
  audited?.started(socket);
  audited?.watchExit(stream);
  // Raw bytes have no last frame, so only a reset can show that they were cut short.
  if (isRaw) return join(socket as Socket, stream);
  socket.pipe(stream).pipe(socket);
  socket.once("close", () => (socket.readableEnded && stream.readableEnded ? stream.end() : stream.destroy()));
  // Destroying a socket that has unread input would reset it, and lose the output that is still on its way.
  stream.once("close", () => socket.unpipe(stream).end().resume());
}

/** A client that has gone, as at Ctrl-C, is not waited for. Its request may not have arrived, and now never will. */
function stopWaitingOnceGone(client: Socket, stream: Duplex): void {
  const check = (): unknown => client.readableEnded && isDetached(stream) && stream.destroy();
  client.once("end", check);
  stream.on("detached", check);
}

async function relay(
  body: Readable,
  reply: FastifyReply,
  stream: Duplex,
  path: string,
  machine: Destination,
  bodyAudit: OutgoingRequest | undefined,
): Promise<void> {
  const { request } = reply;
  const { name } = machine;
  const sent = { ...allowed(request.headers), ...clientHeaders(machine.client) };
  const outgoing = httpRequest({ ...over(stream), method: request.method, path, headers: sent });
  onAbort(callerGone(reply), () => stream.destroy());
  // Node 24 waits for the stream's `drain` after an earlier write, and a stream that was never full gives none.
  outgoing.once("socket", () => {
    bodyAudit?.watchBody(body);
    body.pipe(outgoing);
  });
  let deadline: NodeJS.Timeout | undefined;
  const onTimeout = (): void => {
    if (!reply.sent) stream.destroy();
  };
  outgoing.once("finish", () => {
    // A machine can answer and close before the request has finished.
    if (!stream.destroyed) deadline = streamTimeout(stream, TIMEOUTS.answer, onTimeout);
  });
  stream.once("close", () => clearTimeout(deadline));
  const lost = (): MeshError => new MeshError("link_lost", `Lost contact with ${name} before it answered.`);
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    const fail = (): void => reject(lost());
    outgoing.once("response", resolve).on("error", fail).once("close", fail);
  });
  const status = response.statusCode ?? 0;
  if (status < 200 || status > 599) {
    stream.destroy();
    throw new MeshError("bad_reply", `${name} answered with the status ${status}.`);
  }
  const release = (): void => {
    body.unpipe(outgoing).resume();
    stream.destroy();
  };
  // The error is read here, so that the loopback server can suggest another method.
  if (status === 404 && request.method !== "HEAD") {
    await expectSuccess(response)
      .catch((error: unknown) => Promise.reject(error instanceof MeshError ? error : lost()))
      .finally(release);
  }
  const client = reply.hijack().raw;
  const headers = allowed(response.headers);
  if (!API_TYPES.test(headers["content-type"] ?? "")) headers["content-type"] = "application/octet-stream";
  response.pipe(client.writeHead(status, headers));
  if (!response.headers["content-length"]) client.flushHeaders();
  // A reply with a Content-Length must keep arriving. Waiting for a slow client is not the peer's stall.
  const isStalled = (): boolean => Boolean(response.headers["content-length"]) && !client.writableNeedDrain;
  const stall: NodeJS.Timeout = streamTimeout(stream, TIMEOUTS.answer, () =>
    isStalled() ? stream.destroy() : stall.refresh(),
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

function allowed(headers: IncomingHttpHeaders): IncomingHttpHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => PASSED_HEADERS.test(name)));
}
