import type { FastifyInstance } from "fastify";
import { onAbort, within } from "../../../base/async.js";
import { MeshError } from "../../../base/errors.js";
import type { Directory } from "../../../fleet/directory/directory.js";
import { callerGone, route } from "../../../rpc/http-server.js";
import type { Machines } from "../../../rpc/machine-client.js";
import type { StartTransfer } from "../api.js";
import { RunningTransfer } from "./transfer.js";

const MAX_RUNNING = 32;
const MAX_REMEMBERED = 100;
const REPORT_MS = 200;

export function mountTransfers(app: FastifyInstance, machines: Machines, directory: Directory): void {
  const transfers = new Map<string, RunningTransfer>();

  function start(request: StartTransfer): RunningTransfer {
    const ends = { source: machines.resolve(request.sourceMachine), dest: machines.resolve(request.destMachine) };
    const finished = [...transfers.values()].filter((transfer) => transfer.describe().status !== "running");
    if (transfers.size - finished.length >= MAX_RUNNING)
      throw new MeshError("cap_reached", `${MAX_RUNNING} transfers are already running.`);
    for (const { id } of finished.slice(0, -MAX_REMEMBERED)) transfers.delete(id);
    const transfer = new RunningTransfer(request, ends, directory.describe(ends.source).platform === "win32", machines);
    transfers.set(transfer.id, transfer);
    return transfer;
  }

  function find(id: string): RunningTransfer {
    const transfer = transfers.get(id);
    if (transfer) return transfer;
    throw new MeshError("not_found", `There is no transfer ${id}; a restart of the daemon forgets them.`, {
      suggestion: "Start it again: only the rest will be sent.",
    });
  }

  route(app, "POST /v1/transfers", ({ body }) => start(body).describe());
  route(app, "POST /v1/transfers/run", async ({ body, reply }) => {
    const transfer = start(body);
    onAbort(callerGone(reply), () => void transfer.cancel());
    const client = reply.hijack().raw.writeHead(200, { "content-type": "application/x-ndjson" });
    const line = (): string => `${JSON.stringify(transfer.describe())}\n`;
    const reporter = setInterval(() => client.writableNeedDrain || client.write(line()), REPORT_MS);
    await transfer.ended;
    clearInterval(reporter);
    client.end(line());
  });
  route(app, "GET /v1/transfers", () => ({
    transfers: [...transfers.values()].map((transfer) => transfer.describe()),
  }));
  route(app, "GET /v1/transfers/:transfer", async ({ params, query }) => {
    const transfer = find(params.transfer);
    await within((query.waitSec ?? 0) * 1000, transfer.ended);
    return transfer.describe();
  });
  route(app, "DELETE /v1/transfers/:transfer", async ({ params }) => {
    const transfer = find(params.transfer);
    await transfer.cancel();
    return { ok: true, ...transfer.describe() };
  });
}
