import { within } from "../../../base/async.js";
import { MeshError } from "../../../base/errors.js";
import type { LocalCaller } from "../../../rpc/caller.js";
import type { Router, Stoppable } from "../../../rpc/router.js";
import type { StartTransfer } from "../api.js";
import * as api from "../api.js";
import type { Ends, EndsDependencies } from "./direct.js";
import type { SyncPlan } from "../messages.js";
import { lineOf, reportUntilEnded } from "./reporting.js";
import { RunningTransfer } from "./transfer.js";
import { Watch } from "./watch.js";

const MAX_RUNNING = 32;
const MAX_REMEMBERED = 100;

export function serveTransfers(router: Router, deps: EndsDependencies): Stoppable {
  const { machines } = deps;
  const transfers = new Map<string, RunningTransfer>();
  const stopping = new AbortController();

  function endsOf(request: StartTransfer, caller: LocalCaller): Ends {
    if (request.sync && (request.move || request.overwrite === false || request.sourcePaths.length > 1))
      throw new MeshError("invalid_argument", "A sync has one source, does not move it, and replaces what differs.");
    return {
      source: machines.resolve(request.sourceMachine, caller, request.reconnectSec),
      dest: machines.resolve(request.destMachine, caller, request.reconnectSec),
    };
  }

  function start(request: StartTransfer, caller: LocalCaller): RunningTransfer {
    const ends = endsOf(request, caller);
    const finished = [...transfers.values()].filter((transfer) => transfer.describe().status !== "running");
    if (transfers.size - finished.length >= MAX_RUNNING)
      throw new MeshError("cap_reached", `${MAX_RUNNING} transfers are already running.`);
    for (const { id } of finished.slice(0, -MAX_REMEMBERED)) transfers.delete(id);
    const transfer = new RunningTransfer(request, ends, deps);
    transfers.set(transfer.id, transfer);
    return transfer;
  }

  function visibleTo(caller: LocalCaller): RunningTransfer[] {
    return [...transfers.values()].filter(({ ends }) => caller.mayUse(ends.source.id) && caller.mayUse(ends.dest.id));
  }

  function find(id: string, caller: LocalCaller): RunningTransfer {
    const transfer = visibleTo(caller).find((candidate) => candidate.id === id);
    if (transfer) return transfer;
    caller.refuseIfScoped();
    throw new MeshError("not_found", `There is no transfer ${id}; a restart of the daemon forgets them.`, {
      suggestion: "Start it again: only the rest will be sent.",
    });
  }

  router.serve(api.start, (request, caller) => start(request, caller).describe());
  router.serve(api.run, async (request, caller, exchange) => {
    const transfer = start(request, caller);
    const client = exchange.respond("application/x-ndjson");
    await reportUntilEnded(transfer, client, caller.signal);
    client.end(lineOf(transfer.describe()));
  });
  router.serve(api.watch, async (input, caller, exchange) => {
    const request = { ...input, sync: input.sync ?? {} };
    const ends = endsOf(request, caller);
    const startPass = (plan: SyncPlan): RunningTransfer =>
      new RunningTransfer({ ...request, sync: { ...request.sync, ...plan } }, ends, deps);
    const client = exchange.respond("application/x-ndjson");
    const signal = AbortSignal.any([caller.signal, stopping.signal]);
    await new Watch(request, ends.source, machines, startPass, client).run(signal).catch((error: unknown) => {
      client.end(signal.aborted ? undefined : lineOf({ ended: MeshError.from(error).toJSON() }));
    });
  });
  router.serve(api.list, (_input, caller) => ({ transfers: visibleTo(caller).map((transfer) => transfer.describe()) }));
  router.serve(api.status, async ({ transfer: id, waitSec = 0 }, caller) => {
    const transfer = find(id, caller);
    await within(waitSec * 1000, transfer.ended);
    return transfer.describe();
  });
  router.serve(api.cancel, async ({ transfer: id }, caller) => {
    const transfer = find(id, caller);
    await transfer.cancel();
    return { ok: true, ...transfer.describe() };
  });

  return {
    stop() {
      stopping.abort();
      transfers.forEach((transfer) => void transfer.cancel());
    },
  };
}
