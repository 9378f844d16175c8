/** The frames of a command's stream, and the caller's side of it. */
import type { Duplex, Readable } from "node:stream";
import { MeshError } from "../../base/errors.js";
import { messageFrame, parseMessage, readFrames, writeBytes } from "../../base/frames.js";

export const ExecFrame = {
  stdin: 0,
  stdout: 1,
  stderr: 2,
  /** The last frame of a stream that failed: an error's code, message and suggestion. */
  error: 16,
  start: 17,
  stdinEnd: 18,
  started: 19,
  /** `{ stream, bytes }`: output dropped here because of `maxOutputBytes`. */
  skipped: 20,
  exit: 21,
  /** Sent while stdin is backed up, since only a write shows that a caller behind that backlog has died. */
  probe: 22,
  // 23 and 24 are reserved: release 0.3.0 uses them to keep a stream for another command.
  /** `{ outputId }`: the whole output is being kept on the target. */
  saved: 25,
} as const;

export type OutputName = "stdout" | "stderr";

export interface ExecExit {
  status: "exited" | "timed_out";
  exitCode: number | null;
  signal: string | null;
}

type UnknownOutcome = { status: "unknown"; exitCode: null; signal: null; reason: string };
export type ExecOutcome = ExecExit | UnknownOutcome;

export interface ExecListener {
  output(name: OutputName, bytes: Buffer): void;
  skipped?(name: OutputName, bytes: number): void;
  /** A frame that only some callers ask for. */
  other?(type: number, payload: Buffer): void;
}

function unknownOutcome(reason: string): UnknownOutcome {
  return { status: "unknown", exitCode: null, signal: null, reason };
}

export function lostContact(machine: string): UnknownOutcome {
  return unknownOutcome(
    `Lost contact with ${machine} before the command ended, so its outcome is unknown. It was not run again.`,
  );
}

/** Rejects only when the target says that the command never started. */
export function followExec(stream: Duplex, machine: string, listener: ExecListener): Promise<ExecOutcome> {
  return new Promise((resolve, reject) => {
    let hasStarted = false;
    const onFrame = (type: number, payload: Buffer): void => {
      if (type === ExecFrame.stdout) listener.output("stdout", payload);
      else if (type === ExecFrame.stderr) listener.output("stderr", payload);
      else if (type === ExecFrame.started) hasStarted = true;
      else if (type === ExecFrame.skipped) listener.skipped?.(...readSkipped(parseMessage(payload)));
      else if (type === ExecFrame.exit) resolve(readExit(parseMessage(payload)));
      else if (type === ExecFrame.error) {
        const error = MeshError.fromDetail(parseMessage(payload));
        if (hasStarted) resolve(unknownOutcome(`The command was cut short: ${error.message} ${error.suggestion}`));
        else reject(error);
      } else listener.other?.(type, payload);
    };
    readFrames(stream, onFrame, (error) => {
      resolve(unknownOutcome(`${machine} sent something malformed: ${error.message}`));
      stream.destroy();
    });
    const lost = (): void => resolve(lostContact(machine));
    stream.on("end", lost).on("close", lost);
    if (stream.destroyed) lost();
  });
}

/** Passes `input` and then its end to the command, as fast as the command takes it. */
export function feedStdin(stream: Duplex, input: Readable): void {
  input.on("data", (chunk: Buffer) => {
    if (!writeBytes(stream, ExecFrame.stdin, chunk)) input.pause();
  });
  stream.on("drain", () => input.resume());
  input.on("end", () => stream.write(messageFrame(ExecFrame.stdinEnd))).on("error", () => stream.destroy());
}

function readSkipped(message: unknown): [OutputName, number] {
  const { stream, bytes } = (message ?? {}) as Record<string, unknown>;
  if ((stream === "stdout" || stream === "stderr") && isCount(bytes, 2 ** 44)) return [stream, bytes];
  throw new MeshError("bad_reply", "the count of skipped bytes is not a whole number.");
}

function readExit(message: unknown): ExecExit {
  const { status, exitCode, signal } = (message ?? {}) as Record<string, unknown>;
  const name = typeof signal === "string" && /^SIG\w{1,16}$/.test(signal) ? signal : null;
  if (status === "timed_out") return { status, exitCode: null, signal: name };
  if (status === "exited" && isCount(exitCode, 2 ** 32)) return { status, exitCode, signal: name };
  throw new MeshError("bad_reply", "an exit report has no exit code.");
}

function isCount(value: unknown, limit: number): value is number {
  return typeof value === "number" && Number.isInteger(value) && value >= 0 && value < limit;
}
