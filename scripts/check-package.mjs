// Installs mesh in each way that the README gives, outside the checkout, and uses it.
// It needs the npm registry, and installs the last commit.
import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

const SHIPPED = [
  /^dist\/(.*\.c?js|.*\/startup\/.*|ssh-bridge\/known_hosts|web\/.*)$/,
  /^(.*\.md|docs\/web\.png|package\.json|scripts\/healthcheck\.mjs)$/,
  /^node_modules\/commander\//,
];
const QUICKLY = ["--prefer-offline", "--no-audit", "--no-fund", "--loglevel=error"];

const checkout = fileURLToPath(new URL("..", import.meta.url));
const root = mkdtempSync(join(tmpdir(), "mesh package "));
const run = (program, args, cwd) => execFileSync(program, args, { cwd, encoding: "utf8", stdio: "pipe" });

try {
  const [{ filename, size, files }] = JSON.parse(run("npm", ["pack", "--json", "--pack-destination", root], checkout));
  const strays = files.map(({ path }) => path).filter((path) => !SHIPPED.some((pattern) => pattern.test(path)));
  if (strays.length > 0) throw new Error(`the package should not hold ${strays.join(", ")}`);
  console.log(`The package has ${files.length} files in ${Math.round(size / 1024)} KiB.`);

  const sources = { file: join(root, filename), git: `git+${pathToFileURL(checkout).href.replace(/\/$/, "")}` };
  for (const [kind, source] of Object.entries(sources)) {
    const prefix = join(root, kind);
    run("npm", ["install", "-g", "--prefix", prefix, ...QUICKLY, source], root);
    const output = run(process.execPath, [join(checkout, "scripts/demo.mjs"), join(prefix, "bin/mesh")], root);
    if (!/^Hello over QUIC, from .*atlas$/m.test(output)) throw new Error(`the demo failed:\n${output}`);
    console.log(`Installed globally from ${kind}, it pairs two machines and runs a command.`);
  }

  // npx keeps what it unpacks in npm's cache, so it gets a cache of its own that shares the downloads.
  const cache = join(root, "cache");
  mkdirSync(cache);
  symlinkSync(join(run("npm", ["config", "get", "cache"], root).trim(), "_cacache"), join(cache, "_cacache"));
  const npx = ["--yes", "--cache", cache, ...QUICKLY, `./${filename}`];
  run("npx", [...npx, "--version"], root);
  run(process.execPath, [join(checkout, "scripts/check-npx.mjs"), "--offline", ...npx], root);
  console.log("Through npx, it gives a code that lets another machine in.");
} finally {
  rmSync(root, { recursive: true, force: true });
}
