import type { MachineId } from "../../../certs/identity.js";
import { pollUntil } from "../../base/async.js";
import { TIMEOUTS } from "../../base/timeouts.js";
import type { Link } from "../../net/link.js";
import type { Presence, Run } from "../../net/resume/presence.js";
import type { Trust } from "../membership/trust.js";
import type { Peers } from "./peers.js";

/** Tells an outage, which a stream waits out, from the end of the daemon or of the trust that the stream depends on. */
export class PeerRuns implements Presence {
  constructor(
    private readonly trust: Trust,
    private readonly peers: Peers,
  ) {}

  async runOn(link: Link): Promise<Run | undefined> {
    const session = () => this.peers.get(link.peer)?.sessionOn(link);
    // A peer's first stream can overtake its answer to the hello.
    await pollUntil(() => link.isClosed || session() !== undefined, TIMEOUTS.helloArrival);
    const instance = session()?.instance;
    return instance === undefined ? undefined : { peer: link.peer, instance };
  }

  linkTo({ peer, instance }: Run): Link | undefined {
    return this.peers.get(peer)?.sessionWith(instance)?.link;
  }

  isGone(run: Run): boolean {
    const peer = this.peers.get(run.peer);
    if (!peer) return true;
    if (peer.session) return this.linkTo(run) === undefined;
    return peer.hasStopped || (peer.refusal?.is("removed", "trust_lapsed", "not_trusted", "version_mismatch") ?? false);
  }

  seek(peer: MachineId): void {
    this.peers.get(peer)?.seek();
  }

  watch(listener: () => void): void {
    this.trust.on("changed", listener);
    this.peers.on("refused", listener).on("session", ({ link }) => {
      link.once("close", listener);
      listener();
    });
  }
}
