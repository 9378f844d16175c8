/** Stands in front of the machine API. Every request, from a peer or from this machine, is judged and audited here. */
import type { Duplex } from "node:stream";
import type { FastifyInstance, FastifyRequest } from "fastify";
import type { MachineId } from "../../certs/identity.js";
import { MeshError } from "../base/errors.js";
import type { Fleet } from "../fleet/fleet.js";
import type { Link } from "../net/quic/link.js";
import { MeshStream } from "../net/stream.js";
import { wirePair } from "../net/wire.js";
import type { MachineKey, PeerKey } from "../operations.js";
import { requireLock } from "../state/lock.js";
import { createApp, route, type Handler } from "./http-server.js";
import { RequestAudit } from "./request-audit.js";
import { Visit } from "./request-context.js";

/** For a request's head and its JSON body. Node applies its own deadlines only to sockets that it listens for. */
const REQUEST_MS = 20_000;
const BODY_LIMIT = 2 * 1024 * 1024;
/** Requests in progress, for one peer, on routes that take no capability. */
const MAX_UNPRIVILEGED = 32;

export class Gate {
  readonly app: FastifyInstance;
  readonly #visits = new Map<Duplex, Visit>();
  readonly #audit: RequestAudit;

  constructor(private readonly fleet: Fleet) {
    this.#audit = new RequestAudit(fleet.trust, fleet.audit);
    const app = (this.app = createApp(fleet.log, BODY_LIMIT));
    app.addHook("onRoute", ({ method, url, config }) => {
      if (!config?.spec?.needs) throw new Error(`the machine route ${String(method)} ${url} declares no capability`);
    });
    app.addHook("onRequest", (request, reply, done) => {
      // One exchange a stream.
      reply.raw.shouldKeepAlive = false;
      try {
        this.#admit(request);
        done();
      } catch (error) {
        done(MeshError.from(error));
      }
    });
    // The body may have taken a while to arrive, and trust may have ended meanwhile.
    app.addHook("preHandler", (request, reply, done) => {
      const visit = this.#visitOf(request);
      try {
        visit.signal.throwIfAborted();
        visit.isBeingServed = visit.isWork;
        visit.response = reply.raw;
        if (visit.needs.includes("fleet")) visit.require("fleet");
        done();
      } catch (error) {
        done(MeshError.from(error));
      }
    });
    app.addHook("onError", (request, _reply, error, done) => {
      this.#visits.get(request.raw.socket)?.fail(MeshError.from(error));
      done();
    });
    fleet.network.on("link", (link) => link.on("stream", (stream) => this.#serve(stream, link.peer, link)));
    fleet.trust.on("changed", () => this.#visits.forEach((visit) => visit.review()));
  }

  route<K extends MachineKey | PeerKey>(key: K, handler: Handler<K, { caller: Visit }>): void {
    route(this.app, key, (call) => handler({ ...call, caller: this.#visitOf(call.request) }));
  }

  /** A stream to this machine's own API. */
  openLocal(): MeshStream {
    const [near, far] = wirePair();
    this.#serve(new MeshStream(far, "server"), this.fleet.trust.id, undefined);
    return new MeshStream(near, "caller");
  }

  /** Returns whether anything was in progress. */
  cutAll(reason: MeshError): boolean {
    for (const visit of this.#visits.values()) visit.cut(reason);
    return [...this.#visits.values()].some(({ isResting }) => !isResting);
  }

  #serve(stream: MeshStream, id: MachineId, link: Link | undefined): void {
    // Only a copy of this machine's state folder can call with its key.
    if (link && id === this.fleet.trust.id) return void stream.destroy();
    const visit = new Visit(id, link, stream, this.fleet.trust, (...entry) => this.#audit.record(...entry));
    this.#visits.set(stream, visit);
    const deadline = setTimeout(() => visit.isBeingServed || stream.destroy(), REQUEST_MS);
    stream.once("close", () => {
      clearTimeout(deadline);
      this.#visits.delete(stream);
      visit.onClosed();
    });
    this.app.server.emit("connection", stream);
  }

  #visitOf(request: FastifyRequest): Visit {
    const visit = this.#visits.get(request.raw.socket);
    if (!visit) throw new MeshError("link_lost", "The caller has gone.");
    return visit;
  }

  #admit(request: FastifyRequest): void {
    const { trust, grants } = this.fleet;
    const visit = this.#visitOf(request);
    if (visit.action !== "request") throw new MeshError("invalid_argument", "A stream carries one request.");
    // Even whether a route exists is only for those who may drive this machine.
    const { needs = "driver", action = "unknown" } = request.routeOptions.config.spec ?? {};
    visit.action = action;
    grants.sweep();
    visit.require(needs);
    requireLock(this.fleet.home);
    // A terminal would gain half a millisecond a key, and would pause for a second whenever its lane died.
    visit.stream.mayUseLane = visit.isWork && needs !== "terminal";
    if (visit.isWork && trust.guest(visit.id)) request.raw.socket.once("close", grants.use(visit.id));
    if (visit.isWork || !visit.link) return;
    const unprivileged = [...this.#visits.values()].filter(
      ({ id, isWork, needs }) => id === visit.id && needs.length > 0 && !isWork,
    );
    if (unprivileged.length > MAX_UNPRIVILEGED)
      throw new MeshError("rate_limited", "Too many requests are in progress at once.");
  }
}
