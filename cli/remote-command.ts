import type { Readable } from "node:stream";
import { onAbort } from "../daemon/base/async.js";
import { MeshError } from "../daemon/base/errors.js";
import { messageFrame } from "../daemon/base/frames.js";
import { DaemonClient } from "../daemon/client/client.js";
import { announceWaits, watchLink } from "../daemon/client/watch-link.js";
import type { ExecStart } from "../daemon/features/exec/api.js";
import {
  ExecFrame,
  feedStdin,
  followExec,
  lostContact,
  type ExecOutcome,
  type OutputName,
} from "../daemon/features/exec/frames.js";
import { say, write } from "./output.js";

/** As timeout(1) has it. */
export const TIMED_OUT = 124;

/** The words after MACHINE, joined as ssh joins them. */
export function joinCommand(words: string[]): string {
  return (words[0] === "--" ? words.slice(1) : words).join(" ");
}

/** An option typed after MACHINE. The target's shell would take it for one of its own. */
export function startsWithOption([first = ""]: string[]): boolean {
  return first !== "--" && first.startsWith("-");
}

export type RemoteCommand = ExecStart & { reconnectSec?: number };

interface Streams {
  /** What messages call the machine. */
  name?: string;
  /** It is destroyed when the command ends. */
  input?: Readable;
  transform?: (stream: OutputName, bytes: Buffer) => Buffer;
}

/** Ctrl-C needs no handler: this process dies, its stream closes, and the target ends the command. */
export async function streamCommand(machine: string, command: RemoteCommand, streams: Streams): Promise<ExecOutcome> {
  const { name = machine, input, transform } = streams;
  const { reconnectSec, ...start } = command;
  const opening = messageFrame(ExecFrame.start, start);
  const client = new DaemonClient();
  const ended = new AbortController();
  const { signal } = ended;
  announceWaits(client, machine, reconnectSec, signal);
  if (start.timeoutSec) {
    // Past its time-out the command is over, so a link that is lost is no longer waited for.
    const giveUp = (): void => {
      say(`mesh: The time-out of ${start.timeoutSec} s has passed, so ${name} is no longer waited for.`);
      ended.abort();
    };
    const stopWaiting = (): unknown => watchLink(client, machine, giveUp, signal);
    setTimeout(stopWaiting, start.timeoutSec * 1000).unref();
  }
  const stream = await client
    .stream("GET /v1/exec/stream", {}, { machine, opening, reconnectSec, signal })
    .catch((error: MeshError) => {
      input?.destroy();
      const isLost = error.code === "link_lost" || signal.aborted;
      ended.abort();
      throw isLost ? new MeshError("link_lost", lostContact(name).reason) : error;
    });
  onAbort(signal, () => stream.destroy());
  if (input) feedStdin(stream, input);
  else stream.write(messageFrame(ExecFrame.stdinEnd));

  const full = new Set<NodeJS.WriteStream>();
  return followExec(stream, name, {
    output(which, bytes) {
      const target = process[which];
      if (write(target, transform?.(which, bytes) ?? bytes) || full.has(target)) return;
      full.add(target);
      stream.pause();
      target.once("drain", () => {
        full.delete(target);
        if (full.size === 0) stream.resume();
      });
    },
  }).finally(() => {
    ended.abort();
    input?.destroy();
  });
}

export async function runStreamed(machine: string, start: RemoteCommand, hasStdin: boolean): Promise<number> {
  const outcome = await streamCommand(machine, start, { input: hasStdin ? process.stdin : undefined });
  if (outcome.status === "unknown") {
    throw new MeshError("link_lost", outcome.reason, {
      suggestion: `Check on ${machine} what it did before you run it again.`,
    });
  }
  if (outcome.status === "timed_out") say(`mesh: The command timed out after ${start.timeoutSec} s, and was ended.`);
  return exitCodeOf(outcome);
}

export function exitCodeOf({ status, exitCode }: { status: ExecOutcome["status"]; exitCode: number | null }): number {
  return localExitCode(exitCode ?? (status === "timed_out" ? TIMED_OUT : 255));
}

/** Windows has codes such as 256, which would wrap round to success elsewhere. */
export function localExitCode(code: number): number {
  return code > 255 && process.platform !== "win32" ? code % 256 || 1 : code;
}
