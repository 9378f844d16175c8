import { z } from "zod";
import type { ErrorDetail } from "../../base/errors.js";
import { MAX_SOURCES, RECONNECT_SEC } from "../../base/limits.js";
import { Failure, MachineIdText, Ok, ReconnectSec, SystemText, WaitSec } from "../../base/schemas.js";
import { operation, type Frame } from "../../rpc/operation.js";
import { TransferFrame } from "./protocol.js";

const Path = SystemText.min(1).max(4096);

export const SyncOptions = z.strictObject({
  delete: z.boolean().optional().describe("Remove what the source lacks, except what is ignored or excluded"),
  dryRun: z.boolean().optional().describe("List the changes, and make none"),
  checksum: z.boolean().optional().describe("Compare contents, and not sizes and times"),
  noIgnore: z.boolean().optional().describe("Also take .git, and what .gitignore files name"),
});

export const Change = z.object({
  action: z.enum(["create", "update", "attributes", "delete"]),
  path: z.string().describe("In a sync, from the destination, and a folder's ends in a slash. Otherwise in full"),
});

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
  sync: SyncOptions.optional().describe("Make destPath itself match the one source, replacing what differs"),
  listChanges: z.boolean().optional().describe("Report each file that a copy or move writes, as a sync always does"),
  reconnectSec: ReconnectSec.optional(),
});

export const Transfer = z.object({
  transferId: z.string(),
  status: z.enum(["running", "done", "failed", "cancelled"]),
  isReconnecting: z.boolean(),
  isDirect: z.boolean().optional().describe("The bytes go from one end to the other, and not through this machine"),
  destPath: z
    .string()
    .nullable()
    .describe("The full path written, or the folder that several sources go into; null until the destination says"),
  files: z.int().describe("Files and links that arrived and were verified"),
  unchanged: z.int(),
  bytesDone: z.int(),
  bytesTotal: z.int().nullable(),
  bytesSent: z.int().describe("Less than bytesDone by what was unchanged, resumed, reused or a hole"),
  durationMs: z.number(),
  failures: z.array(Failure).describe("The first of the files that failed"),
  failureCount: z.int(),
  error: Failure.nullable(),
  warning: z.string().optional().describe("Why it is slow, and what mends that"),
  deleted: z.int().optional().describe("Files, links and folders that a sync removed"),
  changes: z.array(Change).optional().describe("The first of a sync's changes, once it has ended"),
  changeCount: z.int().optional(),
});

export type StartTransfer = z.infer<typeof StartTransfer>;
export type Change = z.infer<typeof Change>;
export type Transfer = z.infer<typeof Transfer>;
/** Lines of changes come in a sync, or with `listChanges`. */
export type TransferLine = Transfer | { changed: Change[] };
/** A watch also says when it waits for a lost link, and last why it has ended. */
export type WatchLine = TransferLine | { waiting: ErrorDetail } | { ended: ErrorDetail };

const machinesOf = ({ sourceMachine, destMachine }: StartTransfer): string[] => [sourceMachine, destMachine];

export const start = operation({
  route: "POST /v1/transfers",
  summary: "Start copying, moving or syncing between any two machines",
  needs: "owner",
  machines: machinesOf,
  input: StartTransfer,
  output: Transfer,
});

export const run = operation({
  route: "POST /v1/transfers/run",
  summary: "Copy, move or sync, with progress as JSON lines; it is cancelled if the caller disconnects",
  needs: "owner",
  machines: machinesOf,
  input: StartTransfer,
});

export const watch = operation({
  route: "POST /v1/transfers/watch",
  summary: "Sync now and at every change, with each pass as JSON lines, until the caller disconnects",
  needs: "owner",
  machines: machinesOf,
  input: StartTransfer,
});

export const list = operation({
  route: "GET /v1/transfers",
  summary: "Running and recent transfers",
  needs: "owner",
  machines: () => [],
  output: z.object({ transfers: z.array(Transfer) }),
});

export const status = operation({
  route: "GET /v1/transfers/:transfer",
  summary: "One transfer, waiting for its end if asked",
  needs: "owner",
  machines: () => [],
  input: { transfer: z.string(), waitSec: WaitSec.optional() },
  output: Transfer,
});

export const cancel = operation({
  route: "DELETE /v1/transfers/:transfer",
  summary: "Cancel a transfer",
  needs: "owner",
  machines: () => [],
  input: { transfer: z.string() },
  output: Ok.extend(Transfer.shape),
  tool: {
    name: "file_transfer_cancel",
    family: "files",
    effect: "adds",
    description: "Stop a transfer. What has arrived whole stays, and starting it again sends only the rest.",
  },
});

/** The calling daemon passes each end's frames on to the other. messages.ts has their schemas. */
function framesAt(end: "sender" | "receiver"): Frame[] {
  const fromSender = end === "sender" ? "server" : "client";
  const fromReceiver = end === "sender" ? "client" : "server";
  return [
    { type: TransferFrame.request, from: "client", summary: "First: what to send, or where to put it" },
    { type: TransferFrame.entries, from: fromSender, summary: "The next part of the listing" },
    { type: TransferFrame.total, from: fromSender, summary: "The size of the whole transfer" },
    { type: TransferFrame.blocks, from: fromReceiver, summary: "In a sync, the hashes of an older copy's blocks" },
    { type: TransferFrame.want, from: fromReceiver, summary: "The files to send, each with an offset" },
    { type: TransferFrame.begin, from: fromSender, summary: "A file starts" },
    { type: TransferFrame.data, from: fromSender, summary: "Its content" },
    { type: TransferFrame.seek, from: fromSender, summary: "Skips a hole" },
    { type: TransferFrame.reuse, from: fromSender, summary: "Content that is in the older copy" },
    { type: TransferFrame.finish, from: fromSender, summary: "The file's hash, or why it failed" },
    { type: TransferFrame.stored, from: fromReceiver, summary: "The entries that are settled" },
    { type: TransferFrame.progress, from: fromReceiver, summary: "Progress, for the caller" },
    { type: TransferFrame.changes, from: fromReceiver, summary: "What has changed, for the caller" },
    { type: TransferFrame.done, from: fromSender, summary: "Everything is stored, and what was moved is deleted" },
    { type: TransferFrame.error, from: "server", summary: "Last: it failed", message: Failure },
  ];
}

export const DIRECT_FEATURE = "direct-transfer";
const Ticket = z.string().regex(/^[0-9a-f]{32}$/);
const Side = z.enum(["source", "dest"]);
export type Side = z.infer<typeof Side>;

const END_FIELDS = {
  input: {
    // Makes the calling daemon refuse a machine that would take a sync for a copy.
    sync: z.boolean().optional(),
    ticket: Ticket.optional().describe("Names a stream between the two ends, which then carries the sender's frames"),
  },
  fieldFeatures: { sync: "sync", ticket: DIRECT_FEATURE },
};

export const connectEnds = operation({
  route: "POST /peer/transfer/connect",
  summary:
    "Ask the end at `side` of a transfer to open a stream to the other, if it may and the caller has a shell there",
  needs: "driver",
  confinedGuests: "harmless",
  audit: "transfer.connect",
  isRoutine: true,
  feature: DIRECT_FEATURE,
  input: { ticket: Ticket, side: Side, peer: MachineIdText },
  output: z.object({ isConnected: z.boolean() }),
});

export const direct = operation({
  route: "GET /peer/transfer/direct",
  summary: "Open a stream to the end at `side` of the transfer that `caller` is about to ask for",
  needs: "files",
  alsoNeeds: ({ side }) => [side === "source" ? "files.read" : "files.write"],
  audit: "transfer.direct",
  isRoutine: true,
  feature: DIRECT_FEATURE,
  input: { ticket: Ticket, side: Side, caller: MachineIdText },
  stream: "bytes",
});

export const send = operation({
  route: "GET /v1/transfer/send",
  summary: "The sending end of a transfer, for daemons",
  needs: "files.read",
  confinedGuests: "folder",
  ...END_FIELDS,
  alsoNeeds: (request: { sync?: boolean; move?: boolean }) => (request.move ? ["files.write"] : []),
  audit: "transfer.send",
  reconnectSec: RECONNECT_SEC.work,
  stream: framesAt("sender"),
});

export const watchSource = operation({
  route: "GET /v1/transfer/watch",
  summary: "The paths that change in the source of a sync, for daemons",
  needs: "files.read",
  confinedGuests: "folder",
  audit: "transfer.watch",
  feature: "sync-watch",
  stream: [
    { type: TransferFrame.request, from: "client", summary: "First: what is synced" },
    {
      type: TransferFrame.changed,
      from: "server",
      summary: "Changed paths and mount points; the empty path is the top",
    },
    { type: TransferFrame.error, from: "server", summary: "Last: it failed", message: Failure },
  ],
});

export const receive = operation({
  route: "GET /v1/transfer/receive",
  summary: "The receiving end of a transfer, for daemons",
  needs: "files.write",
  confinedGuests: "folder",
  ...END_FIELDS,
  alsoNeeds: (request: { sync?: boolean; reads?: boolean }) => (request.reads ? ["files.read"] : []),
  audit: "transfer.receive",
  reconnectSec: RECONNECT_SEC.work,
  stream: framesAt("receiver"),
});
