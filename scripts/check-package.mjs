// Installs mesh outside the checkout, from a packed file and from a git URL, and runs the demo with each.
// It needs the npm registry, and installs the last commit.
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";

const checkout = fileURLToPath(new URL("..", import.meta.url));
const root = mkdtempSync(join(tmpdir(), "mesh package "));
const run = (program, args, cwd) => execFileSync(program, args, { cwd, encoding: "utf8", stdio: "pipe" });

try {
  const [{ filename, size, files }] = JSON.parse(run("npm", ["pack", "--json", "--pack-destination", root], checkout));
  const strays = files
    .map(({ path }) => path)
    .filter(
      (path) =>
        !/^(dist\/.*(\.c?js|\/startup\/.*|\/known_hosts)|dist\/web\/.*|.*\.md|docs\/web\.png|package\.json|scripts\/healthcheck\.mjs)$/.test(
          path,
        ),
    );
  if (strays.length > 0) throw new Error(`the package should not hold ${strays.join(", ")}`);
  console.log(`The package has ${files.length} files in ${Math.round(size / 1024)} KiB.`);

  const sources = { file: join(root, filename), git: `git+${pathToFileURL(checkout).href.replace(/\/$/, "")}` };
  for (const [kind, source] of Object.entries(sources)) {
    const prefix = join(root, kind);
    run("npm", ["install", "--prefix", prefix, "--prefer-offline", "--loglevel=error", source], root);
    const output = run(
      process.execPath,
      [join(checkout, "scripts/demo.mjs"), join(prefix, "node_modules/.bin/mesh")],
      root,
    );
    if (!/^Hello over QUIC, from .*atlas$/m.test(output)) throw new Error(`the demo failed:\n${output}`);
    console.log(`Installed from ${kind}, it pairs two machines and runs a command.`);
  }
} finally {
  rmSync(root, { recursive: true, force: true });
}
