import type { ITerminalOptions } from "@xterm/xterm";
import type { ComponentChildren, JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { MeshError } from "../../daemon/base/errors.js";
import { useTask } from "../api/hooks.js";
import { disconnected } from "../api/session.js";
import { Choice } from "../components/fields.js";
import { Failure } from "../components/states.js";
import type { Emulator } from "./emulator.js";

const SCREEN_READER = "screenReader";

interface Props {
  label: string;
  options: ITerminalOptions;
  /** A `fixed` screen keeps the size that it is given. The others follow the window, a `log` down to a least width. */
  layout: "fitted" | "log" | "fixed";
  onReady: (emulator: Emulator) => void;
  /** Goes under the screen. */
  children?: ComponentChildren;
}

/** A terminal's screen. Its properties are read once; give it a new `key` to change them. */
export function TerminalView({ label, options, layout, onReady, children }: Props): JSX.Element {
  const element = useRef<HTMLDivElement>(null);
  const footer = useRef<HTMLDivElement>(null);
  const [emulator, setEmulator] = useState<Emulator>();
  const [error, setError] = useState<MeshError>();
  // xterm.js is slower in this mode, and then ignores an emoji picker.
  const [isSpoken, setSpoken] = useState(localStorage.getItem(SCREEN_READER) === "true");

  useTask(async (signal) => {
    const module = await import("./emulator.js").catch(() => setError(disconnected()));
    if (!module || signal.aborted || !element.current) return;
    const made = module.createEmulator(element.current, options);
    const adapt = (): void => (layout === "fixed" ? made.shrink() : made.fit());
    const resizes = new ResizeObserver(adapt);
    resizes.observe(element.current, { box: "border-box" });
    adapt();
    made.terminal.textarea?.setAttribute("aria-label", label);
    signal.addEventListener("abort", () => {
      resizes.disconnect();
      made.terminal.dispose();
    });
    setEmulator(made);
    onReady(made);
  }, []);

  useEffect(() => {
    localStorage.setItem(SCREEN_READER, String(isSpoken));
    if (emulator) emulator.terminal.options.screenReaderMode = isSpoken;
  }, [emulator, isSpoken]);

  // A shell needs Tab and Escape, and has no use for this key.
  function leaveOnKey({ ctrlKey, key }: KeyboardEvent): void {
    if (ctrlKey && key === ",") footer.current?.querySelector("input")?.focus();
  }

  return (
    <>
      <Failure error={error} />
      <div class="terminal-frame" onKeyDownCapture={leaveOnKey}>
        <div ref={element} class={`terminal-screen ${layout}`} />
      </div>
      <div ref={footer} class="terminal-footer">
        <div>{children}</div>
        <Choice label="Screen reader mode" checked={isSpoken} onChange={setSpoken} />
      </div>
    </>
  );
}
