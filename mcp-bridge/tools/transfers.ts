import { z } from "zod";
import { MeshError } from "../../daemon/base/errors.js";
import { MAX_WAIT_SEC } from "../../daemon/base/limits.js";
import type { DaemonClient } from "../../daemon/client/client.js";
import type { StartTransfer, Transfer } from "../../daemon/features/transfers/api.js";
import { MachineArgument, type Toolbox, type ToolCall } from "../toolbox.js";

/** Leaves a second for starting the transfer. */
const LONGEST_WAIT_SEC = MAX_WAIT_SEC - 1;
const transfer_id = z.string();

export function addTransferTools(toolbox: Toolbox): void {
  const { client } = toolbox;

  toolbox.add("file_transfer", {
    description:
      "Copy or move a file or a folder of any size between any two machines, without passing it through you. Every " +
      "file is verified, unchanged ones are skipped, and a cut link resumes. dest_dir must exist, and nothing there is " +
      'replaced without overwrite. destPath in the result is the full path written. If it outlasts the call it answers "running" and goes on: follow it with ' +
      "file_transfer_status. Move or overwrite only when the user asked for that.",
    effect: "destroys",
    input: {
      source_machine_id: MachineArgument,
      source_path: z.string().min(1).describe("~ and relative paths start at that machine's home folder"),
      dest_machine_id: MachineArgument,
      dest_dir: z
        .string()
        .min(1)
        .describe("Starts at the home folder too, on local as well: not at your working folder"),
      move: z.boolean().optional(),
      overwrite: z.boolean().optional(),
      exclude: z.array(z.string()).optional().describe("Globs, such as node_modules or *.log"),
    },
    run({ source_machine_id, source_path, dest_machine_id, dest_dir, ...options }, call) {
      const source = { sourceMachine: source_machine_id, sourcePaths: [source_path], recursive: true };
      const dest = { destMachine: dest_machine_id, destPath: dest_dir, destIsFolder: true };
      return startAndFollow(client, { ...source, ...dest, ...options }, call);
    },
  });

  toolbox.add("file_sync", {
    description:
      "Make dest_path itself match the folder source_path, sending only changes. Skips .git and what .gitignore names. " +
      'delete also removes what the source lacks, never what is ignored. Relative paths start at home. If "running", ' +
      "use file_transfer_status.",
    effect: "destroys",
    input: {
      source_machine_id: MachineArgument,
      source_path: z.string().min(1),
      dest_machine_id: z.string().min(1),
      dest_path: z.string().min(1),
      delete: z.boolean().optional(),
      dry_run: z.boolean().optional(),
    },
    run(input, call) {
      const source = { sourceMachine: input.source_machine_id, sourcePaths: [input.source_path] };
      const dest = { destMachine: input.dest_machine_id, destPath: input.dest_path };
      return startAndFollow(
        client,
        { ...source, ...dest, sync: { delete: input.delete, dryRun: input.dry_run } },
        call,
      );
    },
  });

  toolbox.add("file_transfer_status", {
    description: "The progress of a transfer that outlasted its call. Use wait_sec in place of polling.",
    effect: "reads",
    input: { transfer_id, wait_sec: z.number().min(0).optional() },
    run: ({ transfer_id, wait_sec = 0 }, call) =>
      follow(client, transfer_id, Math.min(wait_sec, LONGEST_WAIT_SEC), call),
  });
}

async function startAndFollow(client: DaemonClient, request: StartTransfer, call: ToolCall): Promise<Transfer> {
  const { transferId } = await client.call("POST /v1/transfers", request);
  try {
    return await follow(client, transferId, LONGEST_WAIT_SEC, call);
  } finally {
    if (call.signal.reason === "cancelled")
      await client.call("DELETE /v1/transfers/:transfer", { transfer: transferId });
  }
}

async function follow(
  client: DaemonClient,
  transfer: string,
  seconds: number,
  { signal, progress }: ToolCall,
): Promise<Transfer> {
  for (const deadline = performance.now() + seconds * 1000; ;) {
    const waitSec = Math.max(0, Math.min(500, Math.round(deadline - performance.now()))) / 1000;
    const state = await client.call("GET /v1/transfers/:transfer", { transfer, waitSec }, { signal });
    if (state.error) throw MeshError.fromDetail(state.error);
    await progress(state.bytesDone, state.bytesTotal ?? undefined);
    if (state.status !== "running" || waitSec === 0) return state;
  }
}
