/** Runs a command on a machine for a caller of the loopback API, on the stream that the last one left if there is one. */
import type { ServerResponse } from "node:http";
import { Readable } from "node:stream";
import { messageFrame } from "../../../base/frames.js";
import type { Named } from "../../../fleet/directory/directory.js";
import { UPGRADE_DEADLINE_MS, upgradeOn } from "../../../rpc/call.js";
import type { Machines } from "../../../rpc/machine-client.js";
import type { ExecStart } from "../api.js";
import { ExecFrame, feedStdin, followExec, type ExecListener, type ExecOutcome } from "../frames.js";
import { KeptStreams } from "./kept-streams.js";

/** How long past its own time-out a target may take to report it. */
const OVERDUE_MS = 4000;
const [KEEP, NO_STDIN] = [messageFrame(ExecFrame.keep), messageFrame(ExecFrame.stdinEnd)];

export interface Command {
  start: ExecStart;
  stdin: string | undefined;
  listener: ExecListener;
  /** The command is ended if this closes. */
  caller: ServerResponse;
}

export class Commands {
  readonly #streams = new KeptStreams();

  constructor(private readonly machines: Machines) {}

  /** Throws `link_lost` when the command may have arrived but no answer came. */
  async run(machine: Named, command: Command, mayReuse = true): Promise<ExecOutcome> {
    const { start, stdin, listener, caller } = command;
    const link = await this.machines.linkTo(machine);
    const reused = link && mayReuse ? this.#streams.take(link) : undefined;
    const stream = reused ?? (await (link?.open() ?? this.machines.open(machine)));
    const cancel = (): void => void stream.destroy();
    if (caller.req.socket.destroyed) cancel();
    caller.once("close", cancel);
    const deadlines: NodeJS.Timeout[] = [];
    let [isKept, isDismissed] = [false, false];
    try {
      const order = messageFrame(ExecFrame.start, start);
      const opening = stdin ? order : Buffer.concat([KEEP, order, NO_STDIN]);
      if (reused) {
        stream.write(opening);
        deadlines.push(setTimeout(cancel, UPGRADE_DEADLINE_MS));
        stream.once("data", () => clearTimeout(deadlines[0]));
      } else {
        await upgradeOn(stream, "/v1/exec/stream", machine.name, opening);
      }
      if (stdin) feedStdin(stream, Readable.from([Buffer.from(stdin)]));
      if (start.timeoutSec) deadlines.push(setTimeout(cancel, start.timeoutSec * 1000 + OVERDUE_MS));
      const outcome = await followExec(stream, machine.name, {
        ...listener,
        kept: () => (isKept = !stdin),
        dismissed: () => {
          isDismissed = reused !== undefined;
          cancel();
        },
      });
      if (!isDismissed) return outcome;
    } catch (error) {
      this.machines.explain(machine, error);
    } finally {
      deadlines.forEach(clearTimeout);
      caller.off("close", cancel);
      if (link && isKept) this.#streams.keep(link, stream);
      else cancel();
    }
    // It crossed the end of the target's wait, and was never read.
    return this.run(machine, command, false);
  }
}
