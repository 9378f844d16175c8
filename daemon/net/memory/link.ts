import { EventEmitter } from "node:events";
import type { MachineId } from "../../../certs/identity.js";
import { MeshError } from "../../base/errors.js";
import type { Link, LinkEvents, Route } from "../link.js";
import { acceptWire } from "../resume/greeting.js";
import { MeshStream } from "../stream.js";
import { watchEnd, wirePair, type MemoryWire, type Wire } from "../wire.js";

interface Endpoint {
  id: MachineId;
  address: string;
}

/** One end of a link within this process. As on a network, nothing reaches the other end in the same turn. */
export class MemoryLink extends EventEmitter<LinkEvents> implements Link {
  isClosed = false;
  isTrusted = false;
  resumableStreams = 0;
  #other: MemoryLink = this;
  #heardAt = performance.now();
  readonly #wires = new Set<MemoryWire>();

  private constructor(
    private readonly remote: Endpoint,
    readonly direction: "in" | "out",
  ) {
    super();
  }

  static pair(dialler: Endpoint, listener: Endpoint): { outgoing: MemoryLink; incoming: MemoryLink } {
    const outgoing = new MemoryLink(listener, "out");
    const incoming = new MemoryLink(dialler, "in");
    outgoing.#other = incoming;
    incoming.#other = outgoing;
    return { outgoing, incoming };
  }

  get peer(): MachineId {
    return this.remote.id;
  }

  get openStreams(): number {
    return this.#wires.size;
  }

  get silentMs(): number {
    return performance.now() - this.#heardAt;
  }

  trust(): void {
    this.isTrusted = true;
  }

  async open(): Promise<MeshStream> {
    return new MeshStream(await this.openWire(), "caller");
  }

  openWire(): Promise<Wire> {
    if (this.isClosed || this.#other.isClosed) {
      return Promise.reject(new MeshError("machine_offline", "The connection closed before the request was sent."));
    }
    const [near, far] = wirePair();
    const served = this.#other.#wrap(far);
    this.#deliver((other) => void acceptWire(other, served));
    return Promise.resolve(this.#wrap(near));
  }

  sendDatagram(bytes: Buffer): void {
    if (!this.isClosed) this.#deliver((other) => other.emit("datagram", bytes));
  }

  route(): Route | undefined {
    return this.isClosed ? undefined : { address: this.remote.address, isRelay: false };
  }

  close(reason: MeshError): void {
    this.#deliver((other) => other.#end(reason));
    this.#end(undefined);
  }

  #deliver(event: (other: MemoryLink) => void): void {
    const other = this.#other;
    setImmediate(() => {
      other.#heardAt = performance.now();
      if (!other.isClosed) event(other);
    });
  }

  #end(reason: MeshError | undefined): void {
    if (this.isClosed) return;
    this.isClosed = true;
    for (const wire of this.#wires) wire.cut();
    this.emit("close", reason);
  }

  #wrap(wire: MemoryWire): Wire {
    if (this.#wires.add(wire).size === 1) this.emit("busy");
    return watchEnd(wire, () => this.#wires.delete(wire));
  }
}
