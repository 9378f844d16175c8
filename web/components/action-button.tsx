import type { JSX } from "preact";
import { useAction } from "../api/hooks.js";
import { notifyFailure } from "./notifications.js";

interface Props {
  label: string;
  /** For a screen reader, where a list has many buttons with one label. */
  subject?: string;
  class?: string;
  action: () => Promise<unknown>;
}

/** A button that acts at once. */
export function ActionButton({ label, subject, class: style, action }: Props): JSX.Element {
  const { run, isBusy } = useAction(notifyFailure);
  return (
    <button class={style} aria-label={subject && `${label}: ${subject}`} aria-busy={isBusy} onClick={() => run(action)}>
      {label}
    </button>
  );
}
