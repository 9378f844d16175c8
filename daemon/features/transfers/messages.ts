/** The messages of a transfer. Unknown fields are dropped, so either end may add one. */
import { z } from "zod";
import { parseMessage } from "../../base/frames.js";
import { Count, SystemText } from "../../base/schemas.js";
import { parseReply } from "../../base/validate.js";
import { Change, SyncOptions } from "./api.js";
import { LISTING_WINDOW, MAX_DEPTH } from "./protocol.js";

/** When more paths than this change at once, a watch goes through the whole tree. */
export const MAX_CHANGED_PATHS = 100;

/** A Latin-1 string with one character for each byte, so that a name need not be UTF-8. */
const Bytes = z
  .string()
  .max(4096)
  .regex(/^[^\0\u0100-\uffff]*$/);
const hashKey = z.string().regex(/^[0-9a-f]{32}$/);
const Problem = z.object({
  code: z.string().max(64),
  message: z.string().max(8192),
  suggestion: z.string().max(1000),
  details: z.record(z.string().max(64), z.string().max(8192)).optional(),
});
const Identities = z.array(z.string().max(400)).max(2);
const Globs = z.array(z.string().max(256)).max(256);
/** `patterns` has one on each line. `below` is the way from their own folder down to the one that is listed. */
const IgnoreFile = z.object({ patterns: z.string(), below: Bytes });
/** What a folder of the source adds to the rules of what is ignored. */
const FolderRules = z.object({
  files: z.array(IgnoreFile).max(MAX_DEPTH),
  /** Its own .gitignore is among them, and is about to replace the destination's. */
  hasGitignore: z.boolean().optional(),
  /** The rules of the folders above it do not apply. */
  isRepository: z.boolean().optional(),
  /** It is listed only for the tracked files in it. */
  isIgnored: z.boolean().optional(),
});
const ChangedPaths = z.array(Bytes).max(MAX_CHANGED_PATHS);
const SyncPlan = z.object({
  ...SyncOptions.shape,
  /** Narrows a pass to these paths from the top. */
  only: ChangedPaths.optional(),
  /** The folders on which a watch has seen a disk mounted. Without it they only look empty. */
  mounts: ChangedPaths.optional(),
});
const common = {
  name: Bytes,
  mtimeMs: z.number().min(-8e15).max(8e15),
  /** Only on a source's own entry: its index, and the identities of the file and of a link's target. */
  root: z
    .object({
      index: Count,
      identities: Identities,
      target: Identities.optional(),
      /** The sender answers a request at the file's end with only the hash. Version 0.3 cannot. */
      canSendHashAlone: z.boolean().optional(),
    })
    .optional(),
};

export const Entry = z.discriminatedUnion("kind", [
  z.object({
    kind: z.literal("file"),
    ...common,
    mode: Count,
    size: Count,
    isSparse: z.boolean(),
    /** The source is on Windows, which cannot say whether a file is a program. */
    hasNoExecuteBits: z.boolean().optional(),
  }),
  z.object({ kind: z.literal("folder"), ...common, mode: Count, rules: FolderRules.optional() }),
  z.object({ kind: z.literal("link"), ...common, target: Bytes }),
  z.object({ kind: z.literal("leave") }),
  z.object({ kind: z.literal("problem"), problem: Problem }),
]);

const Messages = {
  sendRequest: z.object({
    hashKey,
    paths: z.array(SystemText),
    recursive: z.boolean(),
    move: z.boolean(),
    exclude: Globs,
    /** Sources that an earlier attempt at this move stored whole, and so may have deleted. */
    moved: z.array(Count).optional(),
    sync: SyncPlan.optional(),
  }),
  /** `names` are the sources' names as the caller gave them; null is a folder's contents. */
  receiveRequest: z.object({
    transferId: z.string().max(64),
    hashKey,
    path: SystemText,
    names: z.array(z.string().nullable()),
    isFolder: z.boolean(),
    overwrite: z.boolean(),
    durable: z.boolean(),
    /** A caller of version 0.3 does not say. */
    recursive: z.boolean().optional(),
    listChanges: z.boolean().optional(),
    sync: SyncPlan.extend({ exclude: Globs }).optional(),
  }),
  entries: z.array(Entry).max(LISTING_WINDOW),
  count: Count,
  changes: z.array(Change),
  changed: z.object({ paths: ChangedPaths, mounts: ChangedPaths }),
  /** An offset in the receiver's older copy, and a length. */
  reuse: z.tuple([Count, Count]),
  finish: z.union([z.object({ hash: z.string().max(64) }), z.object({ problem: Problem })]),
  /** Pairs of an entry's number and the offset to send it from. */
  want: z.array(z.tuple([Count, Count])).max(LISTING_WINDOW),
  /** Every entry before `upTo` is settled, and all but `failed` are safely there. `roots` are the sources that this completes. */
  stored: z.object({
    upTo: Count,
    failed: z.array(Count).max(2 * LISTING_WINDOW),
    roots: z
      .array(Count)
      .max(2 * LISTING_WINDOW)
      .optional(),
  }),
  progress: z.object({
    files: Count,
    unchanged: Count,
    bytesDone: Count,
    bytesTotal: Count.nullable(),
    bytesSent: Count,
    failures: z.array(Problem.extend({ side: z.enum(["source", "dest"]) })).max(20),
    failureCount: Count,
    /** A resumed file did not match its source and has to be sent afresh, or a sync has made way for a file. */
    needsAnotherPass: z.boolean(),
    isFinal: z.boolean(),
    /** Where the source goes, or the folder that several go into. Version 0.3 does not say. */
    destPath: z.string().max(8192).optional(),
  }),
  error: Problem.extend({ side: z.enum(["source", "dest"]).optional() }),
};

export type Entry = z.infer<typeof Entry>;
export type IgnoreFile = z.infer<typeof IgnoreFile>;
export type FolderRules = z.infer<typeof FolderRules>;
export type SyncPlan = z.infer<typeof SyncPlan>;
export type FileEntry = Extract<Entry, { kind: "file" }>;
export type Message<Name extends keyof typeof Messages> = z.infer<(typeof Messages)[Name]>;

export function read<Name extends keyof typeof Messages>(name: Name, payload: Buffer): Message<Name> {
  return parseReply(Messages[name], parseMessage(payload)) as Message<Name>;
}

export function noProgress(): Message<"progress"> {
  return {
    files: 0,
    unchanged: 0,
    bytesDone: 0,
    bytesTotal: null,
    bytesSent: 0,
    failures: [],
    failureCount: 0,
    needsAnotherPass: false,
    isFinal: false,
  };
}
