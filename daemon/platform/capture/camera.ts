/** The interface that each system's screen capture implements. */
import { MeshError } from "../../base/errors.js";

export interface Area {
  x: number;
  y: number;
  width: number;
  height: number;
}

export interface Display {
  /** Writes a PNG. */
  capture(file: string): Promise<unknown>;
  /** The display's part of that picture, where it shows more. */
  crop?: Area;
}

export interface Camera {
  /** Throws if the screen cannot be captured. It takes no picture. */
  check(): Promise<unknown>;
  /** The primary comes first. */
  displays(): Promise<Display[]>;
}

export interface Programs {
  has(program: string): Promise<boolean>;
  /** Returns what it printed. */
  run(program: string, args: string[]): Promise<string>;
}

export function unavailable(message: string, suggestion?: string): MeshError {
  return new MeshError("screen_unavailable", message, { suggestion });
}

/** Runs the installed ones in turn, since a desktop may refuse a program that is there. */
export async function firstThatWorks(programs: Programs, choices: Record<string, string[]>): Promise<string> {
  let failure: MeshError | undefined;
  for (const [program, args] of Object.entries(choices)) {
    if (!(await programs.has(program))) continue;
    try {
      return await programs.run(program, args);
    } catch (error) {
      failure ??= MeshError.from(error);
    }
  }
  throw failure ?? unavailable("No capture program is installed.");
}

export async function hasAny(programs: Programs, names: string[]): Promise<boolean> {
  return (await Promise.all(names.map((name) => programs.has(name)))).includes(true);
}
