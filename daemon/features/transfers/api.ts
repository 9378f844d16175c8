import { z } from "zod";
import { MAX_SOURCES, MAX_WAIT_SEC } from "../../base/limits.js";
import { Failure, Ok, QuerySeconds, SystemText, type MachineRouteSpec, type RouteSpec } from "../../base/schemas.js";

const Path = SystemText.min(1).max(4096);

export const StartTransfer = z.strictObject({
  sourceMachine: z.string().min(1),
  sourcePaths: z.array(Path).min(1).max(MAX_SOURCES),
  destMachine: z.string().min(1),
  destPath: Path.describe("An existing folder to put them in, or else the new name of a single source"),
  destIsFolder: z.boolean().optional().describe("Refuse unless destPath is an existing folder"),
  recursive: z.boolean().optional(),
  move: z.boolean().optional(),
  overwrite: z.boolean().optional(),
  exclude: z.array(z.string().min(1).max(256)).max(256).optional(),
});

export const Transfer = z.object({
  transferId: z.string(),
  status: z.enum(["running", "done", "failed", "cancelled"]),
  isReconnecting: z.boolean(),
  destPath: z
    .string()
    .nullable()
    .describe("The full path written, or the folder that several sources go into; null until the destination says"),
  files: z.int().describe("Files and links that arrived and were verified"),
  unchanged: z.int(),
  bytesDone: z.int(),
  bytesTotal: z.int().nullable(),
  bytesSent: z.int().describe("Less than bytesDone by what was unchanged, resumed or a hole"),
  durationMs: z.number(),
  failures: z.array(Failure).describe("The first of the files that failed"),
  failureCount: z.int(),
  error: Failure.nullable(),
});

export type StartTransfer = z.infer<typeof StartTransfer>;
export type Transfer = z.infer<typeof Transfer>;

const params = z.strictObject({ transfer: z.string() });

export const transferLocalRoutes = {
  "POST /v1/transfers": {
    summary: "Start copying or moving between any two machines",
    body: StartTransfer,
    reply: Transfer,
  },
  "POST /v1/transfers/run": {
    summary: "The same, answered with its progress as JSON lines, and cancelled if the caller hangs up",
    body: StartTransfer,
  },
  "GET /v1/transfers": { summary: "Running and recent transfers", reply: z.object({ transfers: z.array(Transfer) }) },
  "GET /v1/transfers/:transfer": {
    summary: "One transfer, waiting for its end if asked",
    params,
    query: z.strictObject({ waitSec: QuerySeconds.pipe(z.number().max(MAX_WAIT_SEC)).optional() }),
    reply: Transfer,
  },
  "DELETE /v1/transfers/:transfer": { summary: "Cancel a transfer", params, reply: Ok.extend(Transfer.shape) },
} as const satisfies Record<string, RouteSpec>;

export const transferRoutes = {
  "GET /v1/transfer/send": {
    summary: "The sending end of a transfer, for daemons",
    needs: "files.read",
    action: "transfer.send",
    stream: true,
  },
  "GET /v1/transfer/receive": {
    summary: "The receiving end of a transfer, for daemons",
    needs: "files.write",
    action: "transfer.receive",
    stream: true,
  },
} as const satisfies Record<string, MachineRouteSpec>;
