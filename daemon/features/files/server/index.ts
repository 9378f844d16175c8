import { sep } from "node:path";
import { pipeline } from "node:stream/promises";
import { errnoOf, MeshError } from "../../../base/errors.js";
import { KeyedMutex } from "../../../base/keyed-mutex.js";
import { exactSize } from "../../../base/text.js";
import { fileError } from "../../../platform/file-errors.js";
import type { Paths } from "../../../platform/paths.js";
import type { Caller } from "../../../rpc/caller.js";
import type { Exchange, Router } from "../../../rpc/router.js";
import type { Written } from "../api.js";
import * as api from "../api.js";
import { parseRange } from "./byte-range.js";
import { Drafts } from "./drafts.js";
import { editFile } from "./edit-file.js";
import { Lister } from "./list-folder.js";
import { LineCounts } from "./line-counts.js";
import { withLookAlike } from "./look-alike.js";
import { readPage } from "./read-page.js";
import { chunksOf, withRegularFile, type OpenFile } from "./regular-file.js";
import { Searcher } from "./search/searcher.js";
import { decodeBase64, Writer } from "./write-file.js";

/** Files in /proc and /sys claim a size of nothing or of one memory page, so small files are measured by reading. */
const MEASURED_BYTES = 64 * 1024;
/** Some of them have no end in practice. */
const MAX_MEASURED_BYTES = 64 * 1024 * 1024;

export function serveFiles(router: Router, { home, paths }: { home: string; paths: Paths }): void {
  const writer = new Writer(new Drafts(home));
  const lister = new Lister();
  const lineCounts = new LineCounts();
  const searcher = new Searcher(paths);
  // Agents send several edits of one file at once, and each must see the one before.
  const edits = new KeyedMutex();

  async function at<T>(typed: string, caller: Caller, work: (path: string) => Promise<T>): Promise<T> {
    // As typed first, so that a refusal is audited with its path.
    caller.note({ path: typed });
    const path = await paths.resolve(typed, { caller });
    caller.note({ path });
    return work(path).catch((error: unknown) => {
      throw fileError(error, path);
    });
  }

  /** Only for a caller that may read, since a look-alike gives away a name. */
  function atExisting<T>(typed: string, caller: Caller, work: (path: string) => Promise<T>): Promise<T> {
    return at(typed, caller, (path) =>
      work(path).catch(async (error: unknown) => {
        throw errnoOf(error) === "ENOENT" ? await withLookAlike(fileError(error, path), path, paths, caller) : error;
      }),
    );
  }

  function write(
    { path: typed, createParents }: { path: string; createParents?: boolean },
    content: Buffer | AsyncIterable<Buffer>,
    caller: Caller,
  ): Promise<Written> {
    return at(typed, caller, async (path) => {
      if (typed.endsWith("/") || typed.endsWith(sep))
        throw new MeshError("not_a_file", `${typed} names a folder.`, { suggestion: "Add the file's name." });
      const written = await writer.write(path, content, { createParents, caller });
      caller.note({ bytes: written.size });
      return written;
    });
  }

  router.serve(api.list, (request, caller) =>
    atExisting(request.path, caller, (path) => lister.list(path, request, caller)),
  );
  router.serve(api.read, (request, caller) =>
    atExisting(request.path, caller, (path) =>
      withRegularFile(path, caller, async (file) => {
        const page = await readPage(file, request);
        return { ...page, totalLines: await lineCounts.of(file, page) };
      }),
    ),
  );
  router.serve(api.search, (request, caller) =>
    atExisting(request.path, caller, (path) => searcher.search(path, request, caller)),
  );
  router.serve(api.download, (request, caller, exchange) =>
    atExisting(request.path, caller, (path) =>
      withRegularFile(path, caller, (file) => download(file, caller, exchange)),
    ),
  );
  router.serve(api.upload, (request, caller, exchange) => write(request, exchange.body(), caller));
  router.serve(api.write, (request, caller) =>
    write(request, request.base64 ? decodeBase64(request.content) : Buffer.from(request.content), caller),
  );
  router.serve(api.edit, (request, caller) =>
    atExisting(request.path, caller, (path) =>
      edits.run(path, () => withRegularFile(path, caller, (file) => editFile(file, request, writer))),
    ),
  );
}

async function download(file: OpenFile, caller: Caller, exchange: Exchange): Promise<void> {
  let { size } = file.stats;
  if (size <= MEASURED_BYTES) {
    size = 0;
    for await (const chunk of chunksOf(file)) {
      size += chunk.length;
      if (size <= MAX_MEASURED_BYTES) continue;
      const message = `${file.path} does not state its size, and goes on past ${exactSize(MAX_MEASURED_BYTES)}.`;
      throw new MeshError("too_large", message, { suggestion: "Read it in pages, or with a command." });
    }
  }
  const range = parseRange(exchange.header("range"), size);
  if (range === "unsatisfiable") {
    exchange.setHeader("content-range", `bytes */${size}`);
    throw new MeshError("range_invalid", `${file.path} has ${size} bytes, and the range is outside them.`);
  }
  const { start, end } = range ?? { start: 0, end: size };
  caller.note({ bytes: end - start });
  exchange.setHeader("content-length", end - start);
  exchange.setHeader("accept-ranges", "bytes");
  exchange.setHeader("last-modified", file.stats.mtime.toUTCString());
  if (range) exchange.setHeader("content-range", `bytes ${start}-${end - 1}/${size}`);
  const response = exchange.respond("application/octet-stream", range ? 206 : 200);
  async function* body(): AsyncGenerator<Buffer> {
    let position = start;
    for await (const chunk of chunksOf(file, start, end)) {
      position += chunk.length;
      yield chunk;
    }
    if (position < end) throw new MeshError("file_changed", `${file.path} shrank while it was being read.`);
  }
  // Once the headers are sent, a failure can only be reported by destroying the stream, which `pipeline` does.
  await pipeline(body(), response).catch((error: unknown) =>
    caller.conclude("failed", { error: fileError(error, file.path).code }),
  );
}
