import type { DaemonClient } from "../../daemon/client/client.js";
import type { Change, StartTransfer, Transfer } from "../../daemon/features/transfers/api.js";
import { print } from "../output.js";
import { runTransfer } from "../transfers.js";
import { describeChange, prefixOf, type Style } from "./describe.js";

/** Under --json the result has every change, where the daemon's has only the first. */
export async function runAndList(client: DaemonClient, request: StartTransfer, style: Style): Promise<Transfer> {
  const changes: Change[] = [];
  const result = await runTransfer(client, request, (changed) => {
    if (style.isJson) changes.push(...changed);
    else if (style.isVerbose) print(...changed.map((change) => prefixOf(style) + describeChange(change)));
  });
  return result.changes ? { ...result, changes } : result;
}
