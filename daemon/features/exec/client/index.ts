/**
 * The buffered form of a command. Its output is collected on the calling machine, so that a lost link still returns
 * the output so far.
 */
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { ignore } from "../../../base/async.js";
import { MeshError } from "../../../base/errors.js";
import { messageFrame } from "../../../base/frames.js";
import { TIMEOUTS } from "../../../base/timeouts.js";
import type { Named } from "../../../rpc/caller.js";
import type { MachineClient } from "../../../rpc/machine-client.js";
import type { Router } from "../../../rpc/router.js";
import * as api from "../api.js";
import type { ExecResult, ExecStart } from "../api.js";
import { ExecFrame, feedStdin, followExec, lostContact, type ExecOutcome } from "../frames.js";
import { Collector } from "./collector.js";
import { jsonPieces } from "./json-pieces.js";

/** With more output than this, the reply is streamed as it is encoded. */
const STREAMED_CHARS = 256 * 1024;

export function serveBufferedExec(router: Router, { machines }: { machines: MachineClient }): void {
  /** Throws `link_lost` when the command may have arrived but no answer came. */
  async function run(
    machine: Named,
    start: ExecStart,
    stdin: string | undefined,
    collector: Collector,
    signal: AbortSignal,
  ): Promise<ExecOutcome> {
    const { release } = await machines.connect(machine);
    const first = messageFrame(ExecFrame.start, { ...start, ...collector.requestFor(release) });
    const opening = stdin ? first : Buffer.concat([first, messageFrame(ExecFrame.stdinEnd)]);
    const stream = await machines.stream(machine, api.stream, {}, signal, opening);
    if (stdin) feedStdin(stream, Readable.from([Buffer.from(stdin)]));
    const overdue =
      start.timeoutSec && setTimeout(() => stream.destroy(), start.timeoutSec * 1000 + TIMEOUTS.execOverdue);
    const audited = machines.outgoing.begin(machine, api.stream, start);
    audited?.watchExit(stream);
    try {
      return await followExec(stream, machine.name, collector);
    } finally {
      clearTimeout(overdue);
      stream.destroy();
    }
  }

  router.serve(api.run, async (request, caller, exchange) => {
    const { machine: typed, stdin, reconnectSec = 0, view, maxOutputBytes, ...options } = request;
    const machine = machines.resolve(typed, caller, reconnectSec);
    const collector = new Collector(maxOutputBytes ?? api.DEFAULT_OUTPUT_BYTES, view);
    const startedAt = performance.now();
    const outcome = await run(machine, options, stdin, collector, caller.signal).catch((error: unknown) => {
      if (!MeshError.from(error).is("link_lost")) throw error;
      return lostContact(machine.name);
    });

    const result: ExecResult = {
      machineId: machine.id,
      command: request.command,
      ...outcome,
      durationMs: Math.round(performance.now() - startedAt),
      ...collector.result(),
    };
    if (result.stdout.length + result.stderr.length > STREAMED_CHARS) {
      // It fails only when the caller has gone.
      await pipeline(jsonPieces(result), exchange.respond("application/json; charset=utf-8")).catch(ignore);
    }
    return result;
  });
}
