/**
 * The buffered form of a command. It is gathered here, from the streamed form, and not on the target: only so can a
 * lost link still return the output so far.
 */
import { Readable } from "node:stream";
import type { FastifyInstance } from "fastify";
import { MeshError } from "../../../base/errors.js";
import { route } from "../../../rpc/http-server.js";
import type { Machines } from "../../../rpc/machine-client.js";
import { DEFAULT_OUTPUT_BYTES, type ExecResult } from "../api.js";
import { EndsOfText } from "../ends.js";
import { lostContact, unknownOutcome, type ExecListener } from "../frames.js";
import { Commands } from "./commands.js";
import { jsonPieces } from "./json-pieces.js";

/** With more output than this, the reply is sent as it is encoded. */
const STREAMED_CHARS = 256 * 1024;

export function mountExec(app: FastifyInstance, machines: Machines): void {
  const commands = new Commands(machines);
  route(app, "POST /v1/machines/:machine/exec", async ({ params, body, reply }) => {
    const machine = machines.resolve(params.machine);
    const { stdin, maxOutputBytes = DEFAULT_OUTPUT_BYTES, ...options } = body;
    const ends = { stdout: new EndsOfText(maxOutputBytes), stderr: new EndsOfText(maxOutputBytes) };
    const listener: ExecListener = {
      output: (name, bytes) => ends[name].add(bytes),
      skipped: (name, bytes) => ends[name].skip(bytes),
    };
    const startedAt = performance.now();
    const command = { start: { ...options, maxOutputBytes }, stdin, listener, caller: reply.raw };
    const outcome = await commands.run(machine, command).catch((error: unknown) => {
      if (!MeshError.from(error).is("link_lost")) throw error;
      return unknownOutcome(lostContact(machine.name));
    });

    const [stdout, stderr] = [ends.stdout.result(), ends.stderr.result()];
    const result: ExecResult = {
      machineId: machine.id,
      command: body.command,
      ...outcome,
      durationMs: Math.round(performance.now() - startedAt),
      stdout: stdout.text,
      stderr: stderr.text,
      truncated: stdout.omittedBytes + stderr.omittedBytes > 0,
      stdoutOmittedBytes: stdout.omittedBytes,
      stderrOmittedBytes: stderr.omittedBytes,
      stdoutInvalidUtf8: stdout.invalidUtf8 || undefined,
      stderrInvalidUtf8: stderr.invalidUtf8 || undefined,
    };
    if (stdout.text.length + stderr.text.length > STREAMED_CHARS) {
      await reply.type("application/json; charset=utf-8").send(Readable.from(jsonPieces(result)));
    }
    return result;
  });
}
