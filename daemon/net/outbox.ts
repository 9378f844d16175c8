/** A stream's outgoing bytes, from the first that is unconfirmed to the last that was written. */
export class Outbox {
  /** Offsets in the stream: `confirmed <= next <= end`. */
  confirmed = 0;
  next = 0;
  end = 0;
  /** The furthest that `next` has been. */
  furthest = 0;
  #sent: Buffer[] = [];
  #unsent: Buffer[] = [];

  add(bytes: Buffer): void {
    if (bytes.length > 0) this.#unsent.push(bytes);
    this.end += bytes.length;
  }

  /** Up to `count` bytes from `next`. They are kept until confirmed. */
  take(count: number): Buffer[] {
    const pieces = cut(this.#unsent, count);
    for (const piece of pieces) {
      this.#sent.push(piece);
      this.next += piece.length;
    }
    this.furthest = Math.max(this.furthest, this.next);
    return pieces;
  }

  /** Returns whether `next` jumped, because bytes that were to be sent again had arrived after all. */
  confirm(offset: number): boolean {
    const upTo = Math.max(this.confirmed, Math.min(offset, this.furthest));
    const hasJumped = upTo > this.next;
    if (hasJumped) this.take(upTo - this.next);
    cut(this.#sent, upTo - this.confirmed);
    this.confirmed = upTo;
    return hasJumped;
  }

  /** Goes back to send everything unconfirmed again. */
  rewind(): void {
    this.#unsent = this.#sent.concat(this.#unsent);
    this.#sent = [];
    this.next = this.confirmed;
  }

  clear(): void {
    this.#sent = [];
    this.#unsent = [];
    this.confirmed = this.next = this.furthest = this.end;
  }
}

/** Removes and returns the first `count` bytes. */
function cut(pieces: Buffer[], count: number): Buffer[] {
  let whole = 0;
  let left = count;
  for (const piece of pieces) {
    if (piece.length > left) break;
    left -= piece.length;
    whole++;
  }
  const taken = pieces.splice(0, whole);
  const [split] = pieces;
  if (!split || left <= 0) return taken;
  pieces[0] = split.subarray(left);
  return [...taken, split.subarray(0, left)];
}
