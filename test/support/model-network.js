// Two machines' resumable streams, over links that move only when a test steps them. It fakes the network and presence.
import { EventEmitter } from "node:events";
import { setImmediate as turn } from "node:timers/promises";
import { acceptWire } from "../../dist/daemon/net/resume/greeting.js";
import { IncomingStreams } from "../../dist/daemon/net/resume/incoming.js";
import { OutgoingStreams } from "../../dist/daemon/net/resume/outgoing.js";
import { Queue } from "../../dist/daemon/net/wire.js";

/** One direction of a wire. `flying` has been written and has not arrived; null is the end. */
const direction = () => ({ flying: [], arrived: new Queue() });

class ModelLink extends EventEmitter {
  isClosed = false;
  silentMs = 0;
  resumableStreams = 0;
  /** What this end reads. */
  inbound = [];

  constructor(run) {
    super();
    Object.assign(this, { peer: run.peer, run });
  }

  async openWire() {
    if (this.isClosed) throw new Error("closed");
    const [there, back] = [direction(), direction()];
    void acceptWire(this.other, this.other.#wire(there, back));
    return this.#wire(back, there);
  }

  close() {
    this.isClosed = true;
    for (const { arrived } of this.inbound) arrived.put([new Error("closed")]);
  }

  #wire(inbound, outbound) {
    this.inbound.push(inbound);
    if (this.isClosed) inbound.arrived.put([new Error("closed")]);
    const send = (item) => !this.isClosed && outbound.flying.push(item);
    return {
      chunkBytes: 8192,
      isSlow: false,
      read: () => inbound.arrived.take(),
      write: async (pieces) => void send(Buffer.concat(pieces)),
      finish: () => send(null),
    };
  }
}

class ModelPresence extends EventEmitter {
  link = undefined;
  runOn = async (link) => (link.isClosed ? undefined : link.run);
  linkTo = ({ peer, instance }) =>
    this.link?.run.peer === peer && this.link.run.instance === instance && !this.link.isClosed ? this.link : undefined;
  isGone = (run) => this.link?.peer === run.peer && this.link.run.instance !== run.instance;
  seek() {}
  watch = (listener) => this.on("changed", listener);

  meet(link) {
    this.link?.close();
    this.link = link;
    this.emit("changed");
  }
}

export class ModelNetwork {
  steps = 0;
  isAllowed = true;
  #caller = new ModelPresence();
  #target = new ModelPresence();
  outgoing = new OutgoingStreams(this.#caller);

  /** `serve` gets each stream that begins on the target. A step carries at most `mostBytes`. */
  constructor(dice, mostBytes, serve) {
    Object.assign(this, { dice, mostBytes });
    this.incoming = new IncomingStreams(this.#target, (stream) => {
      serve(stream);
      return { action: () => "model", holdSec() {}, isAllowed: () => this.isAllowed };
    });
    this.connect();
  }

  get link() {
    return this.#caller.link;
  }

  /** Whatever was on its way over the old link is lost. */
  connect(caller = { peer: "laptop", instance: "1" }) {
    const [near, far] = [new ModelLink({ peer: "atlas", instance: "1" }), new ModelLink(caller)];
    [near.other, far.other] = [far, near];
    this.incoming.accept(far);
    this.#target.meet(far);
    this.#caller.meet(near);
  }

  /** Closes the ends that are named. The other end finds out only at the next `connect`. */
  async cut(...ends) {
    if (ends.includes("caller")) this.link.close();
    if (ends.includes("target")) this.link.other.close();
    await settle();
  }

  /** Carries some bytes of one wire. False when nothing is on its way. */
  async step() {
    await turn();
    if (this.#busy().length === 0) await settle();
    const chosen = this.dice.pick(this.#busy());
    if (!chosen) return false;
    const next = chosen.flying.shift();
    const size = 1 + this.dice.below(this.mostBytes);
    if (next?.length > size) chosen.flying.unshift(next.subarray(size));
    chosen.arrived.put([next && next.subarray(0, size)]);
    this.steps++;
    return true;
  }

  /** Runs for `count` steps, or until all is quiet. Returns whether it is still busy. */
  async run(count = Infinity) {
    for (let done = 0; done < count; done++) if (!(await this.step())) return false;
    return true;
  }

  #busy() {
    const ends = [this.link, this.link.other].filter(({ isClosed }) => !isClosed);
    return ends.flatMap(({ inbound }) => inbound).filter(({ flying }) => flying.length > 0);
  }
}

async function settle() {
  for (let count = 0; count < 4; count++) await turn();
}
