import type { ComponentChildren, JSX } from "preact";
import { useState } from "preact/hooks";

interface Pages<Cursor> {
  /** Undefined on the first page. */
  current: Cursor | undefined;
  number: number;
  forward(cursor: Cursor): void;
  back(): void;
  reset(): void;
}

/** The API says only where the next page starts, so the way back is remembered here. */
export function usePages<Cursor>(): Pages<Cursor> {
  const [cursors, setCursors] = useState<Cursor[]>([]);
  return {
    current: cursors.at(-1),
    number: cursors.length + 1,
    forward: (cursor) => setCursors([...cursors, cursor]),
    back: () => setCursors(cursors.slice(0, -1)),
    reset: () => setCursors([]),
  };
}

interface Props<Cursor> {
  pages: Pages<Cursor>;
  next: Cursor | undefined;
  children?: ComponentChildren;
}

export function Pager<Cursor>({ pages, next, children }: Props<Cursor>): JSX.Element {
  return (
    <div class="toolbar pager">
      <span class="muted">{children}</span>
      {(pages.number > 1 || next !== undefined) && (
        <div class="actions">
          <button class="small" aria-disabled={pages.number === 1} onClick={() => pages.back()}>
            Previous
          </button>
          <span role="status">Page {pages.number}</span>
          <button
            class="small"
            aria-disabled={next === undefined}
            onClick={() => next !== undefined && pages.forward(next)}
          >
            Next
          </button>
        </div>
      )}
    </div>
  );
}
