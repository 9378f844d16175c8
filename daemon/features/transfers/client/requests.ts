import { randomBytes } from "node:crypto";
import { posix, win32 } from "node:path";
import type { StartTransfer } from "../api.js";
import type { Message, SyncPlan } from "../messages.js";
import { meansContents } from "../names.js";

export type Orders = StartTransfer & { sync?: SyncPlan };
export type Storing = Pick<Message<"receiveRequest">, "overwrite" | "durable">;

interface Attempt {
  transferId: string;
  isSourceWindows: boolean;
  moved: number[];
  storing: Storing;
}

export function isRecursive({ recursive, move = false, sync }: StartTransfer): boolean {
  return sync !== undefined || (recursive ?? move);
}

/** What the sender and the receiver are each asked, in one attempt. */
export function requestsFor(
  orders: Orders,
  { transferId, isSourceWindows, moved, storing }: Attempt,
): [Message<"sendRequest">, Message<"receiveRequest">] {
  const { sourcePaths: paths, destIsFolder = false, move = false, exclude = [], listChanges, sync } = orders;
  const recursive = isRecursive(orders);
  const names = paths.map((source) =>
    meansContents(source, isSourceWindows) ? null : (isSourceWindows ? win32 : posix).basename(source),
  );
  const hashKey = randomBytes(16).toString("hex");
  return [
    { hashKey, paths, recursive, move, exclude, moved, sync },
    {
      transferId,
      hashKey,
      path: orders.destPath,
      names,
      isFolder: destIsFolder,
      recursive,
      listChanges,
      sync: sync && { ...sync, exclude },
      ...storing,
    },
  ];
}
