import { once } from "node:events";
import { createServer, STATUS_CODES, type IncomingMessage, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import type { Duplex } from "node:stream";
import { WebSocketServer } from "ws";
import { ignore } from "../../../base/async.js";
import { MeshError } from "../../../base/errors.js";
import { TIMEOUTS } from "../../../base/timeouts.js";
import type { Output } from "../../../rpc/operation.js";
import type { open } from "../api.js";
import { SERVER_STOPPED, SOCKET_PROTOCOL } from "../protocol.js";
import { ApiClient, type ApiDependencies } from "./api-client.js";
import { loadAssets, type Asset } from "./assets.js";
import { DOWNLOADS, Files } from "./files.js";
import { requireOwnOrigin, securityHeaders } from "./guard.js";
import { Sessions } from "./sessions.js";
import { serveCalls, serveStream } from "./sockets.js";

export type PageDependencies = ApiDependencies;

/** Any user of this machine can connect, and must not use up the daemon's descriptors. */
const MAX_CONNECTIONS = 256;
const MAX_MESSAGE_BYTES = 1024 * 1024;

/** Serves the page on a free port of 127.0.0.1, until nobody who is signed in has used it for a while. */
export class PageServer {
  // An upload takes as long as it takes.
  readonly #http = createServer({ requestTimeout: 0, headersTimeout: TIMEOUTS.request });
  readonly #sockets = new WebSocketServer({
    noServer: true,
    maxPayload: MAX_MESSAGE_BYTES,
    handleProtocols: () => SOCKET_PROTOCOL,
  });
  readonly #sessions = new Sessions();
  readonly #api: ApiClient;
  readonly #files: Files;
  #host = "";
  #users = 0;
  readonly #idle = setTimeout(() => this.#users === 0 && this.stop(), TIMEOUTS.pageIdle).unref();

  static async start(deps: PageDependencies): Promise<PageServer> {
    const server = new PageServer(deps, await loadAssets());
    await once(server.#http.listen(0, "127.0.0.1"), "listening");
    server.#host = `127.0.0.1:${(server.#http.address() as AddressInfo).port}`;
    return server;
  }

  private constructor(
    deps: PageDependencies,
    private readonly assets: Map<string, Asset>,
  ) {
    this.#api = new ApiClient(deps);
    this.#files = new Files(this.#api);
    this.#http.maxConnections = MAX_CONNECTIONS;
    this.#http.on("request", (request, response) => {
      this.#onRequest(request, response).catch((error: unknown) => fail(request, response, MeshError.from(error)));
    });
    this.#http.on("upgrade", (request, connection, head) => {
      try {
        this.#onUpgrade(request, connection.on("error", ignore), head);
      } catch (error) {
        const { status } = MeshError.from(error);
        connection.end(`HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\nContent-Length: 0\r\n\r\n`, () =>
          connection.destroy(),
        );
      }
    });
  }

  get isListening(): boolean {
    return this.#http.listening;
  }

  /** The secret is in the fragment, which a browser puts in no request. */
  issueLink(sameUser: boolean): Output<typeof open> {
    this.#idle.refresh();
    return {
      url: `http://${this.#host}/#${this.#sessions.issueLink(sameUser)}`,
      expiresAt: new Date(Date.now() + TIMEOUTS.pageLink).toISOString(),
      idleSec: TIMEOUTS.pageIdle / 1000,
    };
  }

  stop(): void {
    clearTimeout(this.#idle);
    for (const socket of this.#sockets.clients) socket.close(SERVER_STOPPED);
    this.#http.close().closeAllConnections();
    this.#api.stop();
  }

  async #onRequest(request: IncomingMessage, response: ServerResponse): Promise<void> {
    response.setHeaders(new Headers(securityHeaders(this.#host)));
    const { pathname, searchParams } = this.#admit(request);
    const route = `${request.method} ${pathname}`;
    if (request.method === "GET" && !pathname.startsWith("/api/")) return this.#sendAsset(pathname, response);
    if (route === "POST /api/session") return reply(response, { session: await this.#sessions.exchange(request) });
    if (route.startsWith(`GET ${DOWNLOADS}`))
      return this.#files.download(pathname.slice(DOWNLOADS.length), response, () => this.#keepOpenFor(response));

    this.#sessions.require(request);
    this.#keepOpenFor(response);
    if (route === "GET /api/session") return reply(response, { ok: true });
    if (route === "POST /api/downloads") return reply(response, this.#files.issueDownload(searchParams));
    if (route === "PUT /api/upload") return reply(response, await this.#files.upload(searchParams, request, response));
    throw notFound(pathname);
  }

  #onUpgrade(request: IncomingMessage, connection: Duplex, head: Buffer): void {
    const { pathname, searchParams } = this.#admit(request);
    this.#sessions.require(request);
    if (pathname !== "/api/calls" && pathname !== "/api/stream") throw notFound(pathname);
    this.#sockets.handleUpgrade(request, connection, head, (socket) => {
      this.#keepOpenFor(socket.on("error", ignore));
      if (pathname === "/api/calls") serveCalls(socket, this.#api);
      else void serveStream(socket, this.#api, searchParams.get("call") ?? "");
    });
  }

  #admit(request: IncomingMessage): URL {
    requireOwnOrigin(request, this.#host);
    if (!request.url?.startsWith("/")) throw notFound(request.url ?? "");
    return new URL(`http://${this.#host}${request.url}`);
  }

  /** Every screen's URL gives the same page, which holds no secret and no data. */
  #sendAsset(path: string, response: ServerResponse): void {
    const isScreen = /^\/((machines|connect|terminals|jobs|files|activity)(\/.*)?)?$/.test(path);
    const asset = this.assets.get(isScreen ? "/assets/index.html" : path);
    if (!asset) throw notFound(path);
    response.writeHead(200, { "content-type": asset.type, "content-length": asset.content.length }).end(asset.content);
  }

  #keepOpenFor(user: NodeJS.EventEmitter): void {
    this.#users++;
    user.once("close", () => {
      this.#users--;
      if (this.isListening) this.#idle.refresh();
    });
  }
}

function notFound(path: string): MeshError {
  return new MeshError("not_found", `There is no page at ${path}.`, { suggestion: "Start again from /machines." });
}

function reply(response: ServerResponse, body: unknown, status = 200): void {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(body));
}

function fail(request: IncomingMessage, response: ServerResponse, error: MeshError): void {
  // A download that was cut short must not look whole.
  if (response.headersSent) response.destroy();
  else reply(response, { error }, error.status);
  // A browser reads the refusal of an upload only when it has sent all of it.
  request.unpipe().resume();
}
