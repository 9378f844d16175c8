import type { JSX } from "preact";

/** The same as icon.svg. It is drawn here because it is also shown when the server has gone. */
export function Logo({ size }: { size: number }): JSX.Element {
  return (
    <svg viewBox="0 0 32 32" width={size} height={size} fill="#fff" aria-hidden="true">
      <rect width="32" height="32" rx="8" fill="#3558d4" />
      <path d="M16 9 8.5 22h15z" fill="none" stroke="#fff" stroke-width="1.5" opacity=".7" />
      <circle cx="16" cy="9.5" r="3.25" />
      <circle cx="8.75" cy="22" r="3.25" />
      <circle cx="23.25" cy="22" r="3.25" />
    </svg>
  );
}
