import { PassThrough, type Readable } from "node:stream";
import { MeshError } from "../../daemon/base/errors.js";
import { exactSize } from "../../daemon/base/text.js";
import { MACHINES_AT_ONCE } from "../../daemon/client/many.js";

/** How far the fastest machine may get ahead of the slowest. The copies share their chunks, so it is held only once. */
const BACKLOG_BYTES = 16 * 1024 * 1024;

/** Gives every machine the whole of one input. */
export class SharedInput {
  readonly #waiting = new Map<string, PassThrough>();

  constructor(
    private readonly source: Readable,
    machines: string[],
  ) {
    source.setMaxListeners(0);
    for (const machine of machines) {
      const copy = new PassThrough({ writableHighWaterMark: BACKLOG_BYTES });
      this.#waiting.set(machine, source.pipe(copy));
      source.on("error", (error) => copy.destroy(copy.listenerCount("data") > 0 ? error : undefined));
    }
    // A machine that waits for its turn would hold up those that it waits for.
    source.on("pause", () => {
      for (const copy of this.#waiting.values()) if (copy.writableNeedDrain) copy.destroy();
    });
  }

  /** The caller destroys the copy when it has done, so that the others go on. */
  take(machine: string): Readable {
    const copy = this.#waiting.get(machine);
    this.#waiting.delete(machine);
    if (copy && !copy.destroyed) return copy;
    if (this.source.errored) throw this.source.errored;
    const message = `Not run: input of over ${exactSize(BACKLOG_BYTES)} reaches only ${MACHINES_AT_ONCE} machines.`;
    throw new MeshError("too_large", message, { suggestion: "Send it as a file first, with mesh cp." });
  }
}
