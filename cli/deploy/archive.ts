/** What is sent to the target, as a gzipped tar. The system's tar packs it, from a folder of links. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Writable } from "node:stream";
import { text } from "node:stream/consumers";
import { pipeline } from "node:stream/promises";
import { constants, createGzip } from "node:zlib";
import { MeshError } from "../../daemon/base/errors.js";
import type { InstallRequest } from "../installer/protocol.js";
import { missingTar, tarProgram, type Build } from "./build.js";

/** A third of the libraries' size, and nothing that Node loads. */
const LEFT_OUT = ["map", "ts", "mts", "cts"].map((extension) => `--exclude=*node_modules/*.${extension}`);

export interface Contents {
  build: Build;
  request: InstallRequest;
  /** Each package's folder, by its name. */
  libraries?: Map<string, string>;
  hasNode: boolean;
}

/** Returns whether `target`, which stays open, took it all. Rejects only for a failure on this machine. */
export async function writeArchive(
  { build, request, libraries, hasNode }: Contents,
  target: Writable,
): Promise<boolean> {
  const folder = mkdtempSync(join(dirname(build.root), "archive-"));
  try {
    const link = (source: string, name: string): void => {
      mkdirSync(dirname(join(folder, name)), { recursive: true });
      symlinkSync(source, join(folder, name), "junction");
    };
    link(build.root, "package");
    for (const [name, source] of libraries ?? []) link(source, join("node_modules", name));
    if (hasNode) link(process.execPath, "node");
    writeFileSync(join(folder, "request.json"), JSON.stringify(request), { mode: 0o600 });
    return await pack(folder, target);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

async function pack(folder: string, target: Writable): Promise<boolean> {
  const tar = spawn(tarProgram(), ["-chf", "-", ...LEFT_OUT, "."], {
    cwd: folder,
    // macOS would add a file for each one's attributes.
    env: { ...process.env, COPYFILE_DISABLE: "1" },
    stdio: ["ignore", "pipe", "pipe"],
    windowsHide: true,
  });
  const gzip = createGzip({ level: constants.Z_BEST_SPEED });
  const [wasTaken, said, [code]] = await Promise.all([
    pipeline(tar.stdout, gzip, target, { end: false }).then(
      () => true,
      () => false,
    ),
    text(tar.stderr),
    once(tar, "close").catch((error: unknown) => Promise.reject(missingTar(error))) as Promise<unknown[]>,
  ]);
  if (wasTaken && code !== 0) {
    throw new MeshError("io_failed", `The build could not be packed: ${said.trim()}.`, {
      suggestion: "Check that mesh's files on this machine can be read and are not being changed, and try again.",
    });
  }
  return wasTaken;
}
