import { orUndefined } from "../../../../base/errors.js";
import type { Message } from "../../messages.js";
import { CHUNK_BYTES } from "../content.js";
import { sign, SIGNATURE_WINDOW_BYTES } from "../sync/signature.js";
import type { Item } from "./ack-window.js";

/** The files that the receiver is about to ask for. In a sync, it first describes a large one that it has an older copy of. */
export class Requests {
  readonly #wanted: Message<"want"> = [];
  readonly #unsigned: [number, Item][] = [];
  /** The size of each signature whose file has not begun. */
  readonly #signed = new Map<number, number>();
  #signedBytes = 0;

  constructor(
    private readonly hashKey: string,
    private readonly mayUseDelta: boolean,
  ) {}

  add(number: number, item: Item): void {
    if (!item.file) return;
    const hasOlderCopy = !item.isNew && !item.isCompared && item.file.entry.size > CHUNK_BYTES;
    if (this.mayUseDelta && hasOlderCopy) this.#unsigned.push([number, item]);
    else this.#wanted.push([number, item.file.offset]);
  }

  /** Call when a file begins. Returns whether its sender may refer to the older copy. */
  begin(number: number): boolean {
    this.#signedBytes -= this.#signed.get(number) ?? 0;
    return this.#signed.delete(number);
  }

  /** What to send now, `signatures` first. */
  take(): { signatures: Uint8Array[]; wanted: Message<"want"> } {
    const signatures: Buffer[] = [];
    while (this.#signedBytes < SIGNATURE_WINDOW_BYTES) {
      const next = this.#unsigned.shift();
      if (!next) break;
      const [number, { path, file }] = next;
      if (!path || !file) continue;
      // A copy that cannot be read is only of no help.
      const payloads = orUndefined(() => sign(number, path, file.entry, this.hashKey)) ?? [];
      const bytes = payloads.reduce((sum, { length }) => sum + length, 0);
      if (bytes > 0) this.#signed.set(number, bytes);
      this.#signedBytes += bytes;
      signatures.push(...payloads);
      this.#wanted.push([number, file.offset]);
    }
    return { signatures, wanted: this.#wanted.splice(0) };
  }
}
