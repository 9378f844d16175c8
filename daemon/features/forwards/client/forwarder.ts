/** One forward, on the machine that asked for it. This side opens every stream, and only it knows the destination. */
import { randomBytes } from "node:crypto";
import { EventEmitter, setMaxListeners } from "node:events";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { onAbort } from "../../../base/async.js";
import { MeshError } from "../../../base/errors.js";
import { isTransient } from "../../../base/retry.js";
import { TIMEOUTS } from "../../../base/timeouts.js";
import { join, reset } from "../../../net/join.js";
import { streamTimeout } from "../../../net/resume/stream.js";
import { Arrival, Ready, type Forward } from "../api.js";
import * as api from "../api.js";
import { readControl, sendControl } from "../control.js";
import { ForwardFrame, MAX_CONNECTIONS } from "../frames.js";
import { dial, formatAddress, listen, portOf } from "../sockets.js";
import { HERE, type Remote, type Route } from "./route.js";

const RETRY_MS = { first: 100, longest: 2000 };

export class Forwarder extends EventEmitter<{ changed: [Forward] }> {
  readonly id = `fwd-${randomBytes(4).toString("hex")}`;
  readonly #key = randomBytes(16).toString("hex");
  readonly #createdAt = new Date().toISOString();
  readonly #controller = new AbortController();
  readonly signal = this.#controller.signal;
  #listenPort: number;
  #isConnected = false;
  #connections = 0;
  #lastError: MeshError | undefined;

  constructor(
    private readonly remote: Remote,
    private readonly route: Route,
  ) {
    super();
    this.#listenPort = route.listenPort;
    setMaxListeners(0, this.signal);
  }

  async start(): Promise<void> {
    const { closed } = await this.#connect();
    if (!this.route.reverse) await this.#listen();
    this.signal.throwIfAborted();
    void this.#stayConnected(closed);
  }

  close(reason?: MeshError): void {
    if (this.signal.aborted) return;
    this.#controller.abort(new MeshError("link_lost", "The forward was closed."));
    this.#report(reason);
  }

  describe(): Forward {
    const { reverse, bind, host, destinationPort } = this.route;
    return {
      id: this.id,
      machineId: this.remote.id,
      machine: this.remote.name,
      reverse,
      host,
      port: reverse ? this.#listenPort : destinationPort,
      localPort: reverse ? destinationPort : this.#listenPort,
      bind,
      listen: formatAddress(bind, this.#listenPort),
      destination: formatAddress(host, destinationPort),
      status: this.signal.aborted ? "closed" : this.#isConnected ? "open" : "reconnecting",
      connections: this.#connections,
      lastError: this.#lastError?.toJSON() ?? null,
      createdAt: this.#createdAt,
    };
  }

  #report(error: MeshError | undefined): void {
    this.#lastError = error;
    this.emit("changed", this.describe());
  }

  async #listen(): Promise<void> {
    const { bind, listenPort, mayUseAnyPort } = this.route;
    const server = await listen(bind, listenPort, HERE).catch((error: MeshError) => {
      if (mayUseAnyPort && error.is("port_in_use")) return listen(bind, 0, HERE);
      throw error;
    });
    this.#listenPort = portOf(server);
    onAbort(this.signal, () => server.close());
    server.on("connection", (socket) => void this.#forwardLocal(socket));
  }

  /** Opens the control stream, whose end says that the machine or the right to forward has gone. */
  async #connect(): Promise<{ closed: Promise<unknown> }> {
    const { remote, route, signal } = this;
    const { reverse, bind, host, destinationPort } = route;
    const control = await (reverse
      ? remote.stream(api.listen, { bind, port: this.#listenPort, key: this.#key }, signal)
      : remote.stream(api.hold, { host, port: destinationPort }, signal));
    const closed = new Promise((resolve) => control.once("close", resolve));
    const ready = new Promise<number | undefined>((resolve) => {
      control.once("close", () => resolve(undefined));
      readControl(control, (type, message) => {
        if (type === ForwardFrame.ready) resolve(Ready.parse(message).port);
        if (type === ForwardFrame.arrived && reverse)
          void this.#forwardRemote(control, Arrival.parse(message).connection);
      });
    });
    const deadline = streamTimeout(control, TIMEOUTS.forwardReady, () => control.destroy());
    const port = await ready.finally(() => clearTimeout(deadline));
    if (port === undefined || control.destroyed) {
      control.destroy();
      throw new MeshError("link_lost", `Lost contact with ${remote.name} before the forward was ready.`, {
        suggestion: "Try again.",
      });
    }
    if (reverse) this.#listenPort ||= port;
    this.#isConnected = true;
    control.on("detached", () => this.#setConnected(false)).on("resumed", () => this.#setConnected(true));
    return { closed };
  }

  #setConnected(isConnected: boolean): void {
    this.#isConnected = isConnected;
    this.#report(isConnected ? undefined : new MeshError("link_lost", `Lost contact with ${this.remote.name}.`));
  }

  /** The control stream outlives a link by itself. This is for a daemon that restarts, or that cannot resume. */
  async #stayConnected(closed: Promise<unknown>): Promise<void> {
    for (let waitMs = RETRY_MS.first; ;) {
      await closed;
      this.#isConnected = false;
      await sleep(waitMs);
      if (this.signal.aborted) return;
      try {
        closed = (await this.#connect()).closed;
        waitMs = RETRY_MS.first;
        this.#report(undefined);
      } catch (error) {
        const failure = MeshError.from(error);
        if (!isTransient(failure) && !failure.is("port_in_use", "cap_reached", "rate_limited"))
          return this.close(failure);
        if (!this.signal.aborted && failure.code !== this.#lastError?.code) this.#report(failure);
        waitMs = Math.min(waitMs * 2, RETRY_MS.longest);
      }
    }
  }

  /** Forwards a connection that came to the local listener. */
  async #forwardLocal(socket: Socket): Promise<void> {
    if (this.#connections >= MAX_CONNECTIONS) return reset(socket);
    const query = { host: this.route.host, port: this.route.destinationPort };
    this.#connections++;
    socket.once("close", () => this.#connections--);
    try {
      this.#join(socket, await this.remote.stream(api.connect, query, this.signal));
    } catch (error) {
      reset(socket);
      this.#failed(error);
    }
  }

  /** Forwards a connection that came to the remote listener. */
  async #forwardRemote(control: Duplex, connection: string): Promise<void> {
    if (this.#connections >= MAX_CONNECTIONS) {
      sendControl(control, ForwardFrame.declined, { connection });
      return;
    }
    let socket: Socket | undefined;
    this.#connections++;
    try {
      socket = await dial(this.route.host, this.route.destinationPort, HERE, this.signal);
      socket.once("close", () => this.#connections--);
      this.#join(socket, await this.remote.stream(api.accept, { connection }, this.signal));
    } catch (error) {
      if (socket) reset(socket);
      else this.#connections--;
      sendControl(control, ForwardFrame.declined, { connection });
      this.#failed(error);
    }
  }

  #join(socket: Socket, stream: Duplex): void {
    join(socket, stream);
    if (this.#lastError && this.#isConnected) this.#report(undefined);
  }

  #failed(error: unknown): void {
    if (!this.signal.aborted) this.#report(MeshError.from(error));
  }
}
