/**
 * Listeners on the target: -R. The target only announces that a connection has come. Each channel to the client names
 * the address that the client itself asked for, so the target cannot choose where one leads.
 */
import { randomBytes } from "node:crypto";
import type { Duplex } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { ignore, within } from "../daemon/base/async.js";
import { MeshError } from "../daemon/base/errors.js";
import { RECONNECT_DELAY_MS } from "../daemon/base/retry.js";
import { TIMEOUTS } from "../daemon/base/timeouts.js";
import { readControl, sendControl } from "../daemon/features/forwards/control.js";
import { ForwardFrame, MAX_CONNECTIONS } from "../daemon/features/forwards/frames.js";
import type { Channel } from "./channel.js";
import type { Connection } from "./connection.js";
import { describeFailure } from "./failure.js";
import { joinChannel, socketPath } from "./local-forwards.js";
import type { Target } from "./target.js";
import { string, uint32 } from "./wire.js";

/** The fields of a control message. They come from the target, and are checked where they are used. */
type Announcement = Record<string, unknown>;

interface Endpoint {
  listen(key: string): Promise<Duplex>;
  openChannel(arrival: Announcement): Promise<Channel>;
}

export function serveRemoteForwards(connection: Connection, target: Target): void {
  const { client, machine } = target;
  const forwards = new Map<string, Listener[]>();

  function cancel(name: string): Buffer[] {
    const listeners = forwards.get(name);
    if (!listeners) throw new MeshError("not_found", "There is no such forward.");
    forwards.delete(name);
    for (const listener of listeners) listener.close();
    return [];
  }

  connection.serveRequest("tcpip-forward", async (fields) => {
    const host = fields.text();
    const wanted = fields.uint32();
    let port = wanted;
    const listenerAt = (bind: string): Listener =>
      new Listener(connection, target, {
        listen: (key) => client.stream("GET /v1/ports/listen", { bind, port, key }, { machine }),
        openChannel: ({ fromPort }) =>
          connection.openChannel("forwarded-tcpip", string(host), uint32(port), string(bind), uint32(portIn(fromPort))),
      });
    // As with sshd's default, it listens on loopback whatever the client names.
    const ipv4 = listenerAt("127.0.0.1");
    const ipv6 = listenerAt("::1");
    const ready = await ipv4.start().catch(explain);
    port ||= portIn(ready.port);
    // A machine may have no IPv6.
    await ipv6.start().catch(ignore);
    forwards.set(`${port} ${host}`, [ipv4, ipv6]);
    ipv4.admit();
    ipv6.admit();
    return wanted === 0 ? [uint32(port)] : [];
  });

  connection.serveRequest("cancel-tcpip-forward", (fields) => {
    const host = fields.text();
    return cancel(`${fields.uint32()} ${host}`);
  });

  connection.serveRequest("streamlocal-forward@openssh.com", async (fields) => {
    const path = socketPath(fields);
    const listener = new Listener(connection, target, {
      listen: (key) => client.stream("GET /v1/sockets/listen", { path, key }, { machine }),
      openChannel: () => connection.openChannel("forwarded-streamlocal@openssh.com", string(path), string("")),
    });
    await listener.start().catch(explain);
    forwards.set(`socket ${path}`, [listener]);
    listener.admit();
    return [];
  });

  connection.serveRequest("cancel-streamlocal-forward@openssh.com", (fields) => cancel(`socket ${fields.text()}`));
}

/** A refusal has no room for a reason, so it goes to the stderr that this process shares with ssh. */
function explain(error: unknown): never {
  process.stderr.write(`${describeFailure(error)}\n`);
  throw error;
}

function portIn(value: unknown): number {
  return typeof value === "number" ? value & 0xffff : 0;
}

class Listener {
  readonly #key = randomBytes(16).toString("hex");
  #control: Duplex | undefined;
  #connections = 0;
  #isClosed = false;
  #admit = ignore;
  readonly #admitted = new Promise<void>((resolve) => (this.#admit = resolve));

  constructor(
    private readonly connection: Connection,
    private readonly target: Target,
    private readonly endpoint: Endpoint,
  ) {}

  /** Resolves to the target's `ready` message. */
  async start(): Promise<Announcement> {
    const control = await this.endpoint.listen(this.#key);
    const announced = new Promise<Announcement | undefined>((resolve) => {
      control.once("close", () => resolve(undefined));
      readControl(control, (type, message) => {
        const fields = { ...(message as object) };
        if (type === ForwardFrame.ready) resolve(fields);
        else if (type === ForwardFrame.arrived) void this.#carry(control, fields);
      });
    });
    const ready = await within(TIMEOUTS.forwardReady, announced);
    if (!ready || control.destroyed || this.#isClosed) {
      control.destroy();
      throw new MeshError("link_lost", `Lost contact with ${this.target.name} before the forward was ready.`, {
        suggestion: "Try again.",
      });
    }
    this.#control = control.once("close", () => void this.#restart());
    return ready;
  }

  /** Lets connections through once the request has been answered. Until then the client may not know the port. */
  admit(): void {
    setImmediate(this.#admit);
  }

  /** Connections that are open go on. */
  close(): void {
    this.#isClosed = true;
    this.#control?.destroy();
  }

  /** A listener that cannot be had again ends the SSH connection, or `ssh -N` would go on as if it were there. */
  async #restart(): Promise<void> {
    await sleep(RECONNECT_DELAY_MS);
    try {
      if (!this.#isClosed) await this.start();
    } catch (error) {
      if (!this.#isClosed) this.connection.end(MeshError.from(error));
    }
  }

  async #carry(control: Duplex, arrival: Announcement): Promise<void> {
    const { client, machine } = this.target;
    const connection = String(arrival.connection);
    let channel: Channel | undefined;
    this.#connections++;
    try {
      if (this.#connections > MAX_CONNECTIONS) throw new MeshError("cap_reached", "The forward is full.");
      await this.#admitted;
      channel = await this.endpoint.openChannel(arrival);
      channel.once("close", () => this.#connections--);
      joinChannel(await client.stream("GET /v1/ports/accept/:connection", { connection }, { machine }), channel);
    } catch {
      if (channel) channel.destroy();
      else this.#connections--;
      sendControl(control, ForwardFrame.declined, { connection });
    }
  }
}
