import { sep } from "node:path";
import { pipeline } from "node:stream/promises";
import type { FastifyReply } from "fastify";
import { MeshError } from "../../../base/errors.js";
import { exactSize } from "../../../base/limit-text.js";
import { fileError } from "../../../platform/paths.js";
import type { Caller } from "../../../rpc/caller.js";
import type { Gate } from "../../../rpc/gate.js";
import type { Services } from "../../../services/services.js";
import type { Written } from "../api.js";
import { parseRange } from "./byte-range.js";
import { Editor } from "./edit-file.js";
import { Lister } from "./list-folder.js";
import { readPage } from "./read-page.js";
import { chunksOf, withRegularFile, type OpenFile } from "./regular-file.js";
import { decodeBase64, Writer } from "./write-file.js";

/** Files in /proc and /sys claim a size of nothing or of one memory page, so small files are measured by reading. */
const MEASURED_BYTES = 64 * 1024;
/** Some of them have no end in practice. */
const MAX_MEASURED_BYTES = 64 * 1024 * 1024;

export function mountFileRoutes(gate: Gate, { paths, drafts }: Services): void {
  const writer = new Writer(drafts);
  const lister = new Lister();
  const editor = new Editor(writer);

  async function at<T>(typed: string, caller: Caller, work: (path: string) => Promise<T>): Promise<T> {
    // As typed first, so that a refusal is audited with its path.
    caller.note({ path: typed });
    const path = await paths.resolve(typed, { caller });
    caller.note({ path });
    return work(path).catch((error: unknown) => {
      throw fileError(error, path);
    });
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

  gate.route("GET /v1/files", ({ query, caller }) =>
    at(query.path, caller, (path) => lister.list(path, query, caller)),
  );
  gate.route("GET /v1/files/read", ({ query, caller }) =>
    at(query.path, caller, (path) => withRegularFile(path, (file) => readPage(file, query, caller.signal), caller)),
  );
  gate.route("GET /v1/files/content", ({ query, reply, caller }) =>
    at(query.path, caller, (path) => withRegularFile(path, (file) => download(file, reply, caller), caller)),
  );
  gate.route("PUT /v1/files/content", ({ query, request, caller }) =>
    // The request must outlast a failed write, or the error could not be sent.
    write(query, request.raw.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>, caller),
  );
  gate.route("POST /v1/files/write", ({ body, caller }) =>
    write(body, body.base64 ? decodeBase64(body.content) : Buffer.from(body.content), caller),
  );
  gate.route("POST /v1/files/edit", ({ body, caller }) => {
    // Whether a text matches gives away what the file holds.
    caller.require("files.read");
    return at(body.path, caller, (path) => editor.edit(path, body, caller));
  });
}

async function download(file: OpenFile, reply: FastifyReply, caller: Caller): Promise<void> {
  let { size } = file.stats;
  if (size <= MEASURED_BYTES) {
    size = 0;
    for await (const chunk of chunksOf(file, caller.signal)) {
      if ((size += chunk.length) <= MAX_MEASURED_BYTES) continue;
      throw new MeshError(
        "too_large",
        `${file.path} does not state its size, and goes on past ${exactSize(MAX_MEASURED_BYTES)}.`,
        {
          suggestion: "Read it in pages, or with a command.",
        },
      );
    }
  }
  const range = parseRange(reply.request.headers.range, size);
  if (range === "unsatisfiable") {
    void reply.header("content-range", `bytes */${size}`);
    throw new MeshError("range_invalid", `${file.path} has ${size} bytes, and the range is outside them.`);
  }
  const { start, end } = range ?? { start: 0, end: size };
  caller.note({ bytes: end - start });
  const response = reply.hijack().raw.writeHead(range ? 206 : 200, {
    "content-type": "application/octet-stream",
    "content-length": end - start,
    "accept-ranges": "bytes",
    "last-modified": file.stats.mtime.toUTCString(),
    ...(range && { "content-range": `bytes ${start}-${end - 1}/${size}` }),
  });
  async function* body(): AsyncGenerator<Buffer> {
    let position = start;
    for await (const chunk of chunksOf(file, caller.signal, start, end)) {
      position += chunk.length;
      yield chunk;
    }
    if (position < end) throw new MeshError("file_changed", `${file.path} shrank while it was being read.`);
  }
  // Once the head has gone, the only way to report a failure is to cut the stream, which `pipeline` does.
  await pipeline(body(), response).catch((error: unknown) =>
    caller.conclude("failed", { error: fileError(error, file.path).code }),
  );
}
