import type { JSX } from "preact";
import { useEffect, useState } from "preact/hooks";

const FEEDBACK_MS = 2000;

export function CopyButton({ text, label = "Copy" }: { text: string; label?: string }): JSX.Element {
  const [outcome, setOutcome] = useState<string>();
  useEffect(() => {
    const timer = setTimeout(() => setOutcome(undefined), FEEDBACK_MS);
    return () => clearTimeout(timer);
  }, [outcome]);
  const copy = (): void =>
    void navigator.clipboard.writeText(text).then(
      () => setOutcome("Copied"),
      () => setOutcome("Could not copy"),
    );
  return (
    <button type="button" class="small" aria-live="polite" onClick={copy}>
      {outcome ?? label}
    </button>
  );
}

/** Something to paste into a terminal. */
export function Command({ text }: { text: string }): JSX.Element {
  return (
    <div class="command">
      <code>{text}</code>
      <CopyButton text={text} />
    </div>
  );
}
