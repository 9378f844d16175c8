/**
 * The buffered form of a command. It is gathered here, from the streamed form, and not on the target: only so can a
 * lost link still return the output so far.
 */
import { Readable } from "node:stream";
import type { FastifyInstance } from "fastify";
import { MeshError } from "../../api/errors.js";
import {
  ExecFrame,
  feedStdin,
  followExec,
  lostContact,
  unknownOutcome,
  type ExecOutcome,
} from "../../api/exec-stream.js";
import { messageFrame } from "../../api/frames.js";
import { DEFAULT_OUTPUT_BYTES } from "../../api/routes/exec.js";
import { EndsOfText } from "../../services/exec/ends.js";
import { callerGone, route } from "../app.js";
import type { Machines } from "./machines.js";

/** How long past its own time-out a target may take to report it. */
const OVERDUE_MS = 4000;

export function mountExec(app: FastifyInstance, machines: Machines): void {
  route(app, "POST /v1/machines/:machine/exec", async ({ params, body, reply }) => {
    const machine = machines.resolve(params.machine);
    const { stdin, maxOutputBytes = DEFAULT_OUTPUT_BYTES, ...options } = body;
    const kept = { stdout: new EndsOfText(maxOutputBytes), stderr: new EndsOfText(maxOutputBytes) };
    const opening = [messageFrame(ExecFrame.start, { ...options, maxOutputBytes })];
    if (!stdin) opening.push(messageFrame(ExecFrame.stdinEnd));
    const startedAt = performance.now();

    let outcome: ExecOutcome;
    try {
      const stream = await machines.stream(
        machine,
        "GET /v1/exec/stream",
        {},
        callerGone(reply),
        Buffer.concat(opening),
      );
      if (stdin) feedStdin(stream, Readable.from([Buffer.from(stdin)]));
      const overdue = options.timeoutSec && setTimeout(() => stream.destroy(), options.timeoutSec * 1000 + OVERDUE_MS);
      outcome = await followExec(stream, machine.name, {
        output: (name, bytes) => kept[name].add(bytes),
        skipped: (name, bytes) => kept[name].skip(bytes),
      }).finally(() => {
        clearTimeout(overdue);
        stream.destroy();
      });
    } catch (error) {
      if (!MeshError.from(error).is("link_lost")) throw error;
      outcome = unknownOutcome(lostContact(machine.name));
    }

    const [stdout, stderr] = [kept.stdout.result(), kept.stderr.result()];
    return {
      machineId: machine.id,
      command: body.command,
      ...outcome,
      durationMs: Math.round(performance.now() - startedAt),
      stdout: stdout.text,
      stderr: stderr.text,
      truncated: stdout.omittedBytes + stderr.omittedBytes > 0,
      stdoutOmittedBytes: stdout.omittedBytes,
      stderrOmittedBytes: stderr.omittedBytes,
    };
  });
}
