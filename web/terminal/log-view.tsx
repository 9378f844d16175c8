import type { JSX } from "preact";
import { useState } from "preact/hooks";
import { formatBytes } from "../../daemon/base/text.js";
import { useTask } from "../api/hooks.js";
import { Failure } from "../components/states.js";
import type { Emulator } from "./emulator.js";
import { drawLog, SCROLLBACK_LINES, WINDOW_BYTES, type LogState, type ReadPage } from "./log.js";
import { TerminalView } from "./view.js";

/** A job's log, or the transcript of a closed terminal. */
export function LogView({ label, read }: { label: string; read: ReadPage }): JSX.Element {
  const [emulator, setEmulator] = useState<Emulator>();
  const [from, setFrom] = useState<number>();
  const [{ drawn, error }, setState] = useState<LogState>({});
  useTask((signal) => emulator && drawLog(emulator.terminal, read, from, signal, setState), [emulator, from]);

  const { start = 0, end = 0, size = 0, isTruncated = false } = drawn ?? {};
  const step = (name: string, offset: number | undefined, isPossible: boolean): JSX.Element => (
    <button class="small" aria-disabled={!isPossible} onClick={() => isPossible && setFrom(offset)}>
      {name}
    </button>
  );
  // While following, only the last window is sure to be in the scrollback.
  const earlier = (from ?? size - WINDOW_BYTES) - WINDOW_BYTES;
  return (
    <>
      <Failure error={error} />
      <TerminalView
        label={label}
        options={{ disableStdin: true, convertEol: true, scrollback: SCROLLBACK_LINES }}
        layout="log"
        onReady={setEmulator}
      >
        {size > WINDOW_BYTES && (
          <>
            {step("Start", 0, from !== 0)}
            {step("Earlier", Math.max(earlier, 0), from !== 0)}
            {step("Later", end, from !== undefined && end < size)}
            {step("End", undefined, from !== undefined)}
          </>
        )}
        <span>
          {!drawn ? "Loading…" : size === 0 ? "No output" : `${formatBytes(size)} of output`}
          {from !== undefined && `, shown from ${formatBytes(start)}`}
          {isTruncated && ". A part of it is no longer kept"}
        </span>
      </TerminalView>
    </>
  );
}
