/** The program of a transfer's thread. It serves one end at a time, and answers calls in the order that they came. */
import { parentPort } from "node:worker_threads";
import { MeshError, type ErrorDetail } from "../../../base/errors.js";
import { confineTo } from "./disk.js";
import { Source, type Replies, type SourceSetup } from "./sender/source.js";
import { Store, type Step, type StoreSetup } from "./receiver/store.js";
import { Watcher } from "./sync/watcher.js";

let source: Source | undefined;
let store: Store | undefined;
let watcher: Watcher | undefined;

function opened<End>(end: End | undefined): End {
  if (!end) throw new Error("This end of the transfer is not open.");
  return end;
}

const calls = {
  confineTo,
  openSource(setup: SourceSetup): void {
    source = new Source(setup);
  },
  step: (replies: Replies) => opened(source).step(replies),
  measure: () => opened(source).measure(),
  concludeSource: () => opened(source).conclude(),
  openStore(setup: StoreSetup): void {
    store = new Store(setup);
  },
  take: (steps: Step[], data: Uint8Array) => opened(store).take(steps, data),
  concludeStore: () => opened(store).conclude(),
  remove: () => opened(store).remove(),
  openWatcher(setup: SourceSetup): void {
    watcher = new Watcher(setup);
  },
  nextChanged: () => opened(watcher).next(),
  async close(): Promise<void> {
    watcher?.close();
    watcher = undefined;
    source?.close();
    await store?.close();
    source = undefined;
    store = undefined;
  },
};

export type Calls = typeof calls;
export type Answer = { value: unknown } | { error: ErrorDetail };

async function answer({ name, args }: { name: keyof Calls; args: unknown[] }): Promise<void> {
  try {
    const value = await (
      calls[name] as (...args: unknown[]) => Promise<{ output?: Buffer<ArrayBuffer>[] } | undefined>
    )(...args);
    parentPort?.postMessage(
      { value } satisfies Answer,
      value?.output?.map(({ buffer }) => buffer),
    );
  } catch (error) {
    parentPort?.postMessage({ error: MeshError.from(error).toJSON() } satisfies Answer);
  }
}

let queue = Promise.resolve();
parentPort?.on("message", (call: Parameters<typeof answer>[0]) => {
  queue = queue.then(() => answer(call));
});
