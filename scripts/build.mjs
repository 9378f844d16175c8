// Installs and compiles, skipping whichever is current, so that every npm script works in a fresh clone.
import { spawnSync } from "node:child_process";
import { chmodSync, cpSync, existsSync, lstatSync, readdirSync, rmSync, statSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { undoGlobalLink } from "./undo-global-link.mjs";

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
undoGlobalLink();

const COMPILER = "node_modules/esbuild";
const STAMP = "dist/.built";
const PROGRAM = "dist/cli/mesh.cjs";
const SHELL_FILES = "daemon/platform/startup";
const SOURCE_FOLDERS = ["certs", "daemon", "cli", "mcp-bridge", "ssh-bridge"];

const changedAt = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

function run(program, args, options) {
  const { status } = spawnSync(program, args, { stdio: ["ignore", 2, 2], ...options });
  if (status !== 0) process.exit(status ?? 1);
}

const npmIsInstalling = process.env.npm_lifecycle_event === "prepare";
const lockIsNewer = changedAt("package-lock.json") > changedAt("node_modules/.package-lock.json");
// `npm ci` would empty the folder that a link points to, which belongs to another checkout.
const isLinked = lstatSync("node_modules", { throwIfNoEntry: false })?.isSymbolicLink();
if (!isLinked && (!existsSync(COMPILER) || (lockIsNewer && !npmIsInstalling))) {
  const args = ["ci", "--include=dev", "--ignore-scripts", "--global=false", "--loglevel=error"];
  run("npm", args, { shell: process.platform === "win32" });
}

const inputs = ["tsconfig.json", "package-lock.json", "scripts/bundle.mjs", "web", ...SOURCE_FOLDERS];
for (const folder of ["web", ...SOURCE_FOLDERS]) {
  inputs.push(...readdirSync(folder, { recursive: true }).map((name) => `${folder}/${name}`));
}
if (inputs.some((path) => changedAt(path) >= changedAt(STAMP))) {
  rmSync("dist", { recursive: true, force: true });
  const { build } = await import("esbuild");
  const entryPoints = SOURCE_FOLDERS.map((folder) => `${folder}/**/*.ts`);
  await build({ entryPoints, outdir: "dist", outbase: ".", platform: "node", target: "node20", format: "esm" });
  cpSync(SHELL_FILES, `dist/${SHELL_FILES}`, { recursive: true });
  const { KNOWN_HOSTS_LINE } = await import("../dist/ssh-bridge/client-settings.js");
  writeFileSync("dist/ssh-bridge/known_hosts", `${KNOWN_HOSTS_LINE}\n`);
  const { bundleAll, bundlePage } = await import("./bundle.mjs");
  await Promise.all([bundleAll(), bundlePage()]);
  chmodSync(PROGRAM, 0o755);
  writeFileSync(STAMP, "");
}
