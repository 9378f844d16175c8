// The released program, built from this checkout's history and its node_modules.
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync, symlinkSync, unlinkSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { CLI, Machine } from "./machine.js";

const COMMIT = "442a972";
const ROOT = fileURLToPath(new URL("../..", import.meta.url));
const CACHE = join(ROOT, "node_modules/.cache");
const BUILD = join(CACHE, `mesh-${COMMIT}`);

const hasHistory = spawnSync("git", ["cat-file", "-e", `${COMMIT}^{commit}`], { cwd: ROOT }).status === 0;

/** Skips in CI too, where a shallow clone is no fault. */
export const needsRelease = hasHistory ? {} : { skip: `needs git, and commit ${COMMIT} in the history` };

function buildRelease() {
  mkdirSync(CACHE, { recursive: true });
  const draft = mkdtempSync(`${BUILD}-`);
  try {
    const archive = execFileSync("git", ["archive", COMMIT], { cwd: ROOT, maxBuffer: Infinity });
    execFileSync("tar", ["-x"], { cwd: draft, input: archive });
    symlinkSync(join(ROOT, "node_modules"), join(draft, "node_modules"));
    // As npm's own `prepare` step, the script installs nothing.
    execFileSync(process.execPath, ["scripts/build.mjs"], { cwd: draft, env: { npm_lifecycle_event: "prepare" } });
    unlinkSync(join(draft, "node_modules"));
    if (!existsSync(BUILD)) renameSync(draft, BUILD);
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
}

/** A machine that runs the release, until it is upgraded. */
export class ReleasedMachine extends Machine {
  #cli;

  constructor(t, name, options) {
    super(t, name, options);
    if (!existsSync(BUILD)) buildRelease();
    this.#install(join(BUILD, "dist/cli/mesh.cjs"));
  }

  start(args, options) {
    return this.spawn([process.execPath, this.#cli, ...args], options);
  }

  /** Installs this build, and restarts the daemon with its CLI. */
  async upgrade() {
    this.#install(CLI);
    await this.ok("down");
    await this.up();
  }

  #install(cli) {
    this.#cli = cli;
    this.write("../bin/mesh", `#!/bin/sh\nexec '${process.execPath}' '${cli}' "$@"\n`, { mode: 0o755 });
  }
}
