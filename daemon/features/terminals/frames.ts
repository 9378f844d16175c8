/** The frames between a terminal and a live viewer. */
import { MeshError } from "../../base/errors.js";

export const TerminalFrame = {
  input: 0,
  output: 1,
  /** Output that draws the whole screen. It has no place in the sequence. */
  redraw: 2,
  error: 16,
  attach: 17,
  /** `{ input }`: how many of this viewer's bytes the terminal has had. It answers `attach`, and follows input. */
  received: 18,
  /** `{ sequence }`: the output that follows starts here. */
  position: 19,
  /** `{ sequence }`, from the viewer: it has shown this much. */
  shown: 20,
  /** `{ exitCode }` */
  exit: 21,
  resize: 22,
  /** From the viewer: it has drawn over the screen, and wants a `redraw`. */
  repaint: 23,
} as const;

/** `received` follows input after this long, by when a program has usually echoed it. */
export const INPUT_CONFIRM_MS = 50;

export const TERMINAL_ID = /^([0-9a-f]{12})-[0-9a-f]{10}$/;

/** The machine that a terminal is on. */
export function machineOfTerminal(id: string): string {
  const machine = TERMINAL_ID.exec(id)?.[1];
  if (machine) return machine;
  throw new MeshError("invalid_argument", `"${id}" is not a terminal's id.`, {
    suggestion: "Give the whole id, as mesh terminal ls or terminal_list shows it.",
  });
}

/** Reads a field that must be a whole number, zero or more. */
export function countIn(message: unknown, field: string): number {
  const value = (message as Record<string, unknown> | null)?.[field];
  if (typeof value === "number" && Number.isSafeInteger(value) && value >= 0) return value;
  throw new MeshError("bad_reply", `A terminal's message has no ${field}.`);
}
