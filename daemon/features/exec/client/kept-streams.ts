/**
 * One command is usually followed by another, and opening a stream through a gate is a fifth of a small one's time. So
 * the last stream to each machine is kept for a while, when that machine has agreed to wait on it.
 */
import type { Link } from "../../../net/quic/link.js";
import type { MeshStream } from "../../../net/stream.js";
import { KEPT_WAIT_MS } from "../frames.js";

/** Well short of the target's patience, so that a command seldom has to be sent again. */
const KEPT_MS = KEPT_WAIT_MS / 2;

export class KeptStreams {
  readonly #takers = new WeakMap<Link, () => MeshStream | undefined>();

  take(link: Link): MeshStream | undefined {
    return this.#takers.get(link)?.();
  }

  /** Takes over a stream whose command has ended. */
  keep(link: Link, stream: MeshStream): void {
    // A large one would hold a lane, and yield to other streams.
    if (this.#takers.has(link) || !stream.isFitToKeep) return void stream.destroy();

    const release = (): void => {
      clearTimeout(timer);
      this.#takers.delete(link);
      stream.off("data", drop).off("close", drop);
    };
    const drop = (): undefined => {
      release();
      stream.destroy();
    };
    const timer = setTimeout(drop, KEPT_MS);
    // All that the target can have to say is that it has ended the wait.
    stream.on("data", drop).on("close", drop);
    link.setBusy(stream, false);
    this.#takers.set(link, () => {
      if (!stream.isFitToKeep) return drop();
      release();
      link.setBusy(stream, true);
      return stream;
    });
  }
}
