import { useState } from "preact/hooks";
import { MeshError } from "../../../daemon/base/errors.js";
import type { AuditEntry, AuditFilter } from "../../../daemon/features/audit/api.js";
import { useTask } from "../../api/hooks.js";
import { isTransient, pause, POLL_MS, type Answer } from "../../api/polling.js";
import { stream } from "../../api/streams.js";

export const MAX_ENTRIES = 200;
/** A burst of entries is drawn together. */
const BATCH_MS = 150;

/** The trail of this machine, of another, or of what this one asked of the others. */
export type Source = { name: "own" | "outgoing" } | { name: "remote"; machine: string };

/** The newest entries, newest first. A paused trail stays as it is, until the filter changes. */
export function useTrail(source: Source, filter: AuditFilter, isPaused: boolean): Answer<AuditEntry[]> {
  const key = JSON.stringify([source, filter]);
  const [latest, setLatest] = useState<{ key: string; answer: Answer<AuditEntry[]> }>();
  const isFrozen = isPaused && latest?.key === key;

  async function follow(signal: AbortSignal): Promise<void> {
    let entries: AuditEntry[] = [];
    let batch: number | undefined;
    const show = (): void => {
      batch = undefined;
      if (!signal.aborted) setLatest({ key, answer: { data: entries } });
    };
    const onEntries = (added: AuditEntry[]): void => {
      entries = [...added.toReversed(), ...entries].slice(0, MAX_ENTRIES);
      batch ??= window.setTimeout(show, BATCH_MS);
    };
    const query = { ...filter, limit: MAX_ENTRIES };
    const options = { signal, onEntries };
    if (source.name === "remote")
      await stream("GET /v1/audit/entries/follow", query, { ...options, machine: source.machine });
    else await stream("GET /v1/audit/follow", { ...query, outgoing: source.name === "outgoing" }, options);
  }

  useTask(
    async (signal) => {
      while (!isFrozen && !signal.aborted) {
        const error = await follow(signal).catch((failure: unknown) => MeshError.from(failure));
        if (error) setLatest({ key, answer: { error } });
        if (error && !isTransient(error)) return;
        await pause(POLL_MS, signal);
      }
    },
    [key, isFrozen],
  );
  return latest?.key === key ? latest.answer : {};
}
