import { MeshError } from "../../../base/errors.js";
import { exactCount, exactSize } from "../../../base/text.js";

export interface Amount {
  count: number;
  bytes: number;
}

/** Bounds one kind of thing that the receiver keeps in memory at the sender's word. */
export class Quota {
  readonly #used: Amount = { count: 0, bytes: 0 };

  constructor(
    private readonly what: string,
    private readonly limit: Amount,
  ) {}

  /** Throws, and takes nothing, if that would pass the limit. */
  take({ count, bytes }: Amount, where: () => string): void {
    const { limit } = this;
    if (this.#used.count + count > limit.count || this.#used.bytes + bytes > limit.bytes) {
      const figures = `${exactCount(limit.count)}, or ${exactSize(limit.bytes)} in all`;
      throw new MeshError("too_large", `At ${where()}, the ${this.what} are over the limit of ${figures}.`, {
        suggestion: "Send it in parts, or leave things out with --exclude.",
      });
    }
    this.#used.count += count;
    this.#used.bytes += bytes;
  }

  release({ count, bytes }: Amount): void {
    this.#used.count -= count;
    this.#used.bytes -= bytes;
  }
}
