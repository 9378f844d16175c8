import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { MeshError, messageOf } from "../../daemon/base/errors.js";
import { isTransient, RECONNECT_DELAY_MS } from "../../daemon/base/retry.js";
import type { DaemonClient } from "../../daemon/client/client.js";
import { onEach, selectMachines, type Selected } from "../../daemon/client/many.js";
import type { StartTransfer, Transfer, WatchLine } from "../../daemon/features/transfers/api.js";
import { summarize } from "../many.js";
import { print, printJson, say } from "../output.js";
import { ProgressBar } from "../progress.js";
import { describeChange, describeProblems, describeTotals, prefixOf, type Style } from "./describe.js";

/** Shows a watch's passes. It ends only by throwing. */
export async function watch(client: DaemonClient, request: StartTransfer, style: Style): Promise<never> {
  const view = new WatchView(request, style);
  for (let lostAt: number | undefined; ; await sleep(RECONNECT_DELAY_MS)) {
    let ended: MeshError | undefined;
    try {
      for await (const text of createInterface(await client.fetch("POST /v1/transfers/watch", request))) {
        const line = JSON.parse(text) as WatchLine;
        lostAt = undefined;
        if ("ended" in line) ended = MeshError.fromDetail(line.ended);
        else view.show(line);
      }
    } catch (error) {
      if (error instanceof MeshError && !(view.hasSynced && isTransient(error))) throw error;
    }
    if (ended) throw ended;
    // It is the daemon on this machine that has gone.
    const lost = new MeshError("link_lost", "The daemon here is down.", { suggestion: "Start it with: mesh up" });
    lostAt ??= performance.now();
    if (performance.now() - lostAt >= (request.reconnectSec ?? Infinity) * 1000) throw lost;
    view.show({ waiting: lost.toJSON() });
  }
}

/** Goes on while any of the destinations does. */
export async function watchMany(client: DaemonClient, request: StartTransfer, style: Style): Promise<void> {
  const machines = await selectMachines(client, request.destMachine);
  const watchOne = ({ name, destination }: Selected): Promise<never> =>
    watch(client, { ...request, destMachine: destination }, { ...style, machine: name }).catch((error: unknown) => {
      say(`${name}: Stopped watching. ${messageOf(error)}`);
      throw error;
    });
  // A watch never gives up its turn.
  summarize(await onEach(machines, watchOne, machines.length));
}

class WatchView {
  hasSynced = false;
  readonly #bar = new ProgressBar();
  #isWaiting = false;
  /** A failure that lasts is said once. */
  #problems: string[] = [];

  constructor(
    private readonly request: StartTransfer,
    private readonly style: Style,
  ) {}

  show(line: Exclude<WatchLine, { ended: unknown }>): void {
    const { machine, isVerbose, isJson } = this.style;
    const prefix = prefixOf(this.style);
    this.#bar.clear();
    if ("waiting" in line) {
      this.#showWaiting(line.waiting.message);
    } else if ("changed" in line) {
      if (!isJson && (isVerbose || this.hasSynced))
        print(...line.changed.map((change) => prefix + describeChange(change)));
    } else if (line.status === "running") {
      if (line.isReconnecting) this.#showWaiting("The link was lost.");
      else if (machine === undefined) this.#bar.show(line);
    } else {
      if (isJson) printJson({ machine, ...line }, 0);
      else this.#showPass(line);
      this.hasSynced = true;
      this.#isWaiting = false;
    }
  }

  #showWaiting(cause: string): void {
    if (!this.#isWaiting) say(`${prefixOf(this.style)}${cause} Waiting to reconnect.`);
    this.#isWaiting = true;
  }

  #showPass(pass: Transfer): void {
    const problems = describeProblems(pass, this.request);
    const lines = [
      !this.hasSynced && describeTotals(pass, this.request),
      ...problems.filter((problem) => !this.#problems.includes(problem)),
      (!this.hasSynced || this.#isWaiting) && "Watching for changes. Ctrl-C stops.",
    ];
    this.#problems = problems;
    say(...lines.map((line) => line && prefixOf(this.style) + line));
  }
}
