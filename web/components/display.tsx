/** Small ways to show a value. */
import type { ComponentChildren, JSX } from "preact";
import { formatAgo, printable } from "../../daemon/base/text.js";
import { Store, useStore } from "../store.js";

export type Tone = "good" | "busy" | "warn" | "bad" | "idle";

export function Status({ tone, children }: { tone: Tone; children: ComponentChildren }): JSX.Element {
  return <span class={`status ${tone}`}>{children}</span>;
}

export function Badge({ tone, children }: { tone?: Tone; children: ComponentChildren }): JSX.Element {
  return <span class={`badge ${tone ?? ""}`}>{children}</span>;
}

/** A bar beside text that says the same. */
export function Meter({ fraction, children }: { fraction: number; children: ComponentChildren }): JSX.Element {
  return (
    <span class="meter">
      <span class={fraction > 0.9 ? "bar full" : "bar"}>
        <span style={{ width: `${Math.min(Math.max(fraction, 0), 1) * 100}%` }} />
      </span>
      <span>{children}</span>
    </span>
  );
}

/** A row without a value is left out. */
export function Facts({ rows }: { rows: [label: string, value: ComponentChildren][] }): JSX.Element {
  return (
    <dl class="facts">
      {rows.map(
        ([label, value]) =>
          Boolean(value) && (
            <div key={label}>
              <dt>{label}</dt>
              <dd>{typeof value === "string" ? printable(value) : value}</dd>
            </div>
          ),
      )}
    </dl>
  );
}

interface TableProps {
  label: string;
  /** An empty name is the column of each row's buttons. */
  columns: string[];
  class?: string;
  children: ComponentChildren;
}

export function Table({ label, columns, class: style, children }: TableProps): JSX.Element {
  return (
    <table aria-label={label} class={style}>
      <thead>
        <tr>
          {columns.map((name) => (
            <th key={name}>{name || <span class="unseen">Actions</span>}</th>
          ))}
        </tr>
      </thead>
      <tbody>{children}</tbody>
    </table>
  );
}

const clock = new Store(Date.now());
setInterval(() => clock.set(Date.now()), 1000);

export function Ago({ time }: { time: string }): JSX.Element {
  useStore(clock);
  return (
    <time dateTime={time} title={new Date(time).toLocaleString()}>
      {formatAgo(time)}
    </time>
  );
}

/** As a stopwatch shows it: 7:59, or 1:02:03. */
export function TimeLeft({ until }: { until: string }): JSX.Element {
  useStore(clock);
  const seconds = Math.max(Math.floor((Date.parse(until) - Date.now()) / 1000), 0);
  const parts = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60, seconds % 60].slice(seconds < 3600 ? 1 : 0);
  return (
    <time dateTime={until} title={new Date(until).toLocaleString()}>
      {parts.map((part, index) => String(part).padStart(index > 0 ? 2 : 1, "0")).join(":")}
    </time>
  );
}
