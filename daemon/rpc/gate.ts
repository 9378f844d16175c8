/** Serves this machine's operations. Every request, from a peer or from this machine, is authorized and audited here. */
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type { FastifyInstance, FastifyRequest } from "fastify";
import type { MachineId } from "../../certs/identity.js";
import { MeshError } from "../base/errors.js";
import type { Log } from "../base/log.js";
import { TIMEOUTS } from "../base/timeouts.js";
import type { Link } from "../net/link.js";
import type { Request } from "../net/resume/incoming.js";
import { streamTimeout } from "../net/resume/stream.js";
import { MeshStream } from "../net/stream.js";
import { wirePair } from "../net/wire.js";
import type { Audit } from "../state/audit.js";
import { requireLock } from "../state/lock.js";
import type { Authorize } from "./caller.js";
import { readClientName } from "../base/client-name.js";
import { createApp, mount } from "./http-server.js";
import { operation, type Operation } from "./operation.js";
import { RequestAudit } from "./request-audit.js";
import { RequestContext, type PeerNames } from "./request-context.js";
import type { Exchange } from "./router.js";

const BODY_LIMIT = 2 * 1024 * 1024;
/** Requests in progress, for one peer, on routes that take no capability. */
const MAX_UNPRIVILEGED = 32;

const STOP_GRACE_MS = 100;

/** Only a caller that may drive this machine learns whether a route exists. */
const UNKNOWN_ROUTE = operation({
  route: "ALL /*",
  summary: "Any other request",
  needs: "driver",
  confinedGuests: "harmless",
  audit: "unknown",
});

interface Dependencies {
  home: string;
  /** This machine's key, and the names and groups of other keys. */
  trust: PeerNames & { readonly id: MachineId };
  authorize: Authorize;
  grants: {
    /** Ends the grants whose time is up. */
    sweep(): void;
    /** Keeps a guest from going idle until the function that this returns is called. */
    use(id: MachineId): () => void;
  };
  audit: Audit;
  log: Log;
}

type GateHandler = (input: Record<string, unknown>, caller: RequestContext, exchange: Exchange) => unknown;

export class Gate {
  readonly #app: FastifyInstance;
  readonly #requests = new Map<Duplex, RequestContext>();
  readonly #audit: RequestAudit;

  constructor(private readonly deps: Dependencies) {
    this.#audit = new RequestAudit(deps.trust, deps.audit);
    this.#app = createApp(deps.log, BODY_LIMIT);
    this.#app.addHook("onRequest", (request, reply, done) => {
      // A stream carries one request.
      reply.raw.shouldKeepAlive = false;
      this.#admit(request);
      done();
    });
    this.#app.addHook("onError", (request, _reply, error, done) => {
      this.#requests.get(request.raw.socket)?.fail(MeshError.from(error));
      done();
    });
  }

  serve(operation: Operation, handler: GateHandler): void {
    if (!operation.audit) throw new Error(`${operation.route} declares no audit action`);
    mount(this.#app, operation, (input, exchange, reply) => {
      const context = this.#contextOf(reply.request);
      // The body may have taken a while to arrive, and trust may have ended meanwhile.
      context.signal.throwIfAborted();
      for (const field of operation.auditedFields ?? []) context.note({ [field]: input[field] });
      context.authorize(input);
      context.response = reply.raw;
      return handler(input, context, exchange);
    });
  }

  async start(): Promise<void> {
    await this.#app.ready();
  }

  /** Serves the streams that a peer opens. */
  accept(link: Link): void {
    link.on("stream", (stream) => {
      // Only a copy of this machine's state folder can call with its key.
      if (link.peer === this.deps.trust.id) stream.destroy();
      else this.#serveStream(stream, link.peer, link);
    });
  }

  /** Serves a stream that may outlive `link`. */
  serveResumable(stream: MeshStream, link: Link): Request {
    const context = this.#serveStream(stream, link.peer, link);
    return {
      action: () => context.operation?.audit,
      holdSec: () => context.operation?.holdSec,
      isAllowed: () => {
        this.deps.grants.sweep();
        return context.reauthorize();
      },
    };
  }

  /** A stream to this machine's own API. */
  openLocal(): MeshStream {
    const [near, far] = wirePair();
    this.#serveStream(new MeshStream(far, "server"), this.deps.trust.id, undefined);
    return new MeshStream(near, "caller");
  }

  /** Call when trust has changed. */
  reauthorizeAll(): void {
    for (const context of this.#requests.values()) context.reauthorize();
  }

  /** Aborts the requests in progress, and gives them a moment to tell their callers why. */
  async stop(reason: MeshError): Promise<void> {
    for (const context of this.#requests.values()) context.abort(reason);
    if (this.#requests.size > 0) await sleep(STOP_GRACE_MS);
  }

  #serveStream(stream: MeshStream, id: MachineId, link: Link | undefined): RequestContext {
    const { authorize, trust } = this.deps;
    const record = this.#audit.record.bind(this.#audit);
    const context = new RequestContext(id, link, stream, { authorize, peers: trust, record });
    this.#requests.set(stream, context);
    const deadline = streamTimeout(stream, TIMEOUTS.request, () => {
      // The handler of a privileged request sets any further deadline.
      if (!context.response || !context.isPrivileged) stream.destroy();
    });
    stream.once("close", () => {
      clearTimeout(deadline);
      this.#requests.delete(stream);
      context.onClosed();
    });
    this.#app.server.emit("connection", stream);
    return context;
  }

  #contextOf(request: FastifyRequest): RequestContext {
    const context = this.#requests.get(request.raw.socket);
    if (!context) throw new MeshError("link_lost", "The caller has gone.");
    return context;
  }

  /** Runs before the body is read. */
  #admit(request: FastifyRequest): void {
    const { home, grants } = this.deps;
    const context = this.#contextOf(request);
    if (context.operation) throw new MeshError("invalid_argument", "A stream carries one request.");
    context.operation = request.routeOptions.config.operation ?? UNKNOWN_ROUTE;
    context.client = readClientName(request.headers);
    grants.sweep();
    context.authorize();
    requireLock(home);

    if (context.isPrivileged) {
      // A terminal would gain half a millisecond a key, and would pause for a second whenever its lane died.
      context.stream.mayUseLane = context.operation.needs !== "terminal";
      this.#countAsUse(context);
    } else if (context.link && this.#countUnprivileged(context.id) > MAX_UNPRIVILEGED) {
      throw new MeshError("rate_limited", "Too many requests are in progress at once.");
    }
  }

  /** A guest that is out of reach is idle, whatever it has left running. */
  #countAsUse({ id, stream }: RequestContext): void {
    let release: (() => void) | undefined;
    const use = (): unknown => stream.destroyed || (release ??= this.deps.grants.use(id));
    const rest = (): void => {
      release?.();
      release = undefined;
    };
    stream.on("resumed", use).on("detached", rest).once("close", rest);
    use();
  }

  #countUnprivileged(id: MachineId): number {
    const requests = [...this.#requests.values()];
    return requests.filter((other) => other.id === id && other.isAuthorized && !other.isPrivileged).length;
  }
}
