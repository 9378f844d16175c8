import type { Duplex } from "node:stream";
import { MeshError } from "../../../base/errors.js";
import { FrameDecoder } from "../../../base/frames.js";
import { read, type Entry } from "../messages.js";
import { TransferFrame } from "../protocol.js";

/**
 * Tells `onSource` the kind of each source that a sender lists. Call it before the sender is piped on, so that
 * `onFailure` can close the receiver before the chunk at fault reaches it.
 */
export function watchSources(
  sender: Duplex,
  onSource: (kind: Entry["kind"]) => void,
  onFailure: (error: MeshError) => void,
): void {
  const decoder = new FrameDecoder((type, payload) => {
    // A source's entry has the key `root`, whose letters only an escape could hide. Most of a tree's listing has neither.
    if (type !== TransferFrame.entries || !(payload.includes('"root"') || payload.includes("\\u"))) return;
    for (const entry of read("entries", payload)) if ("root" in entry && entry.root) onSource(entry.kind);
  });
  sender.on("data", function watch(chunk: Buffer) {
    try {
      decoder.push(chunk);
    } catch (error) {
      sender.off("data", watch);
      onFailure(MeshError.from(error));
    }
  });
}
