import type { ComponentChildren, JSX } from "preact";
import { useEffect, useId, useLayoutEffect, useRef } from "preact/hooks";
import { Empty } from "./states.js";

interface Props {
  title: string;
  summary?: ComponentChildren;
  actions?: ComponentChildren;
  children?: ComponentChildren;
}

let isFirstScreen = true;

/** `parent` is the screen that lists this one's subject. */
export function Screen({ title, summary, actions, parent, children }: Props & { parent?: string }): JSX.Element {
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => {
    document.title = `${title} · mesh`;
  }, [title]);
  // A screen reader announces a page that loads, but not one that a script swaps in.
  useLayoutEffect(() => {
    if (!isFirstScreen) heading.current?.focus({ preventScroll: true });
    isFirstScreen = false;
  }, []);
  return (
    <>
      <div class="heading">
        <div>
          {parent && (
            <a class="parent" href={`/${parent.toLowerCase()}`}>
              <span aria-hidden="true">← </span>All {parent.toLowerCase()}
            </a>
          )}
          <h1 ref={heading} tabIndex={-1}>
            {title}
          </h1>
          {summary && <div class="summary">{summary}</div>}
        </div>
        {actions && <div class="actions">{actions}</div>}
      </div>
      {children}
    </>
  );
}

export function Section({ title, summary, actions, children }: Props): JSX.Element {
  const id = useId();
  return (
    <section aria-labelledby={id}>
      <div class="heading">
        <div>
          <h2 id={id}>{title}</h2>
          {summary && <div class="summary">{summary}</div>}
        </div>
        {actions && <div class="actions">{actions}</div>}
      </div>
      {children}
    </section>
  );
}

export function Missing({ what }: { what: string }): JSX.Element {
  return (
    <Screen title="Not found">
      <Empty title={`There is no such ${what}`}>
        It may have been removed, or the address may be mistyped. <a href="/machines">See all machines</a>.
      </Empty>
    </Screen>
  );
}
