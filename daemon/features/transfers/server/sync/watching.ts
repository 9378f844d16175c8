import { once } from "node:events";
import type { Duplex } from "node:stream";
import { messageFrame } from "../../../../base/frames.js";
import type { Caller } from "../../../../rpc/caller.js";
import { read } from "../../messages.js";
import { framesOf, nextFrames, TransferFrame } from "../../protocol.js";
import type { Transfers } from "../serve.js";

/** The source's end of a watch. It sends what a `Watcher` finds, until the caller goes. */
export async function serveWatch(
  stream: Duplex,
  caller: Caller,
  transfers: Transfers,
  onRequest: () => void,
): Promise<void> {
  const { paths, threads, state } = transfers;
  const { signal } = caller;
  const [[, payload]] = await nextFrames(framesOf(stream));
  const request = read("sendRequest", payload);
  const [typed = ""] = request.paths;
  onRequest();
  caller.begin({ path: typed });
  const roots = [await paths.resolve(typed, { caller })];
  await threads.use(caller, async (thread) => {
    await thread.call("openWatcher", [{ request, roots, state, isGuest: caller.isTemporary }]);
    while (!signal.aborted && stream.writable) {
      const changed = await thread.call("nextChanged", []);
      if (changed.paths.length === 0 || !stream.writable) continue;
      if (!stream.write(messageFrame(TransferFrame.changed, changed))) await once(stream, "drain", { signal });
    }
  });
}
