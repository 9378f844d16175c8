/** The build that `mesh add` and `mesh upgrade` send: this copy of mesh, or a file from `npm pack`. */
import { spawnSync } from "node:child_process";
import {
  closeSync,
  cpSync,
  existsSync,
  fstatSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  renameSync,
} from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { errnoOf, MeshError, orUndefined } from "../../daemon/base/errors.js";
import { cliScript, thisProgram, systemProgram } from "../../daemon/control.js";
import { checksumOf } from "../installer/protocol.js";

const Ranges = z.record(z.string(), z.string()).default({});

const Manifest = z.object({
  name: z.string(),
  // It becomes part of a folder's name.
  version: z.string().regex(/^\w[\w.+-]{0,63}$/),
  files: z.array(z.string()).default([]),
  dependencies: Ranges,
  optionalDependencies: Ranges,
  peerDependencies: Ranges,
});
export type Manifest = z.infer<typeof Manifest>;

export interface Build {
  /** A private copy, so that a rebuild meanwhile does not change what is sent. */
  root: string;
  manifest: Manifest;
  checksum: string;
}

export function readManifest(root: string): Manifest {
  return Manifest.parse(JSON.parse(readFileSync(join(root, "package.json"), "utf8")));
}

/** Puts the build in `scratch`. */
export function openBuild(scratch: string, file?: string): Build {
  const root = join(scratch, "package");
  if (file === undefined) copyOwnFiles(root);
  else unpack(file, scratch, root);
  return { root, manifest: readManifest(root), checksum: checksumOf(root) };
}

function copyOwnFiles(to: string): void {
  const { root } = thisProgram();
  const names = ["package.json", ...readManifest(root).files.map((pattern) => pattern.replace(/\/\*.*/, ""))];
  for (const name of new Set(names)) {
    if (existsSync(join(root, name))) cpSync(join(root, name), join(to, name), { recursive: true, dereference: true });
  }
}

function unpack(file: string, scratch: string, to: string): void {
  const refuse = (why: string): MeshError =>
    new MeshError("invalid_argument", `${file} ${why}.`, {
      suggestion: "Give the file that npm pack makes in mesh's folder.",
    });
  let input: number;
  try {
    input = openSync(file, "r");
  } catch (error) {
    throw refuse(errnoOf(error) === "ENOENT" ? "does not exist" : `cannot be read (${errnoOf(error)})`);
  }
  if (fstatSync(input).isDirectory()) throw refuse("is a folder");
  const folder = join(scratch, "unpacked");
  mkdirSync(folder);
  const { status, stderr, error } = spawnSync(tarProgram(), ["-xzof", "-"], {
    cwd: folder,
    stdio: [input, "ignore", "pipe"],
  });
  closeSync(input);
  if (error) throw missingTar(error);
  if (status !== 0)
    throw refuse(`is damaged, or not a packed file (${stderr.toString().trim().split("\n", 1).join()})`);
  const root = [folder, ...readdirSync(folder).map((name) => join(folder, name))].find((path) =>
    existsSync(cliScript(path)),
  );
  if (!root || !orUndefined(() => readManifest(root))) throw refuse("does not hold a built mesh");
  renameSync(root, to);
}

export function tarProgram(): string {
  return process.platform === "win32" ? systemProgram("tar.exe") : "tar";
}

export function missingTar(error: unknown): MeshError {
  return new MeshError("spawn_failed", `tar could not be run on this machine (${errnoOf(error)}).`, {
    suggestion: "Install it, and try again.",
  });
}
