// Node takes about a millisecond for each module that it loads, so the programs that must start quickly are bundled.
import { readFileSync } from "node:fs";
import { dirname, relative, resolve } from "node:path";
import { build } from "esbuild";

/** The default build of jsonc-parser finds its parts in a way that a bundler cannot follow. */
const JSONC = { "jsonc-parser": "jsonc-parser/lib/esm/main.js" };

/** What is `apart` is loaded from the compiler's output, and only by the few commands that need it. */
const BUNDLES = {
  "dist/cli/mesh.cjs": { entry: "./dist/cli/mesh.js", plugins: [builtInVersion()], apart: /\/operations\.js$/ },
  "dist/cli/main.cjs": {
    entry: "./dist/cli/main.js",
    apart: /\/(doctor\/state-folder|mcp-bridge\/server|ssh-bridge\/proxy|registration\/registrar)\.js$/,
    alias: { zod: "./zod.cjs" },
  },
  "dist/cli/quick.cjs": { entry: "./dist/cli/quick.js", apart: /\/operations\.js$/ },
  "dist/cli/ssh-proxy.cjs": { entry: "./dist/ssh-bridge/proxy.js", apart: /\/operations\.js$/ },
  // It travels alone to the machine that is being added or upgraded.
  "dist/cli/installer.cjs": {
    entry: "./dist/cli/installer/main.js",
    plugins: [builtInVersion()],
    alias: JSONC,
    apart: /\/(doctor\/state-folder|operations)\.js$/,
  },
  // Most commands check no reply, and should not have to parse this.
  "dist/cli/zod.cjs": { entry: "./node_modules/zod/index.js" },
  "dist/daemon/main.cjs": { entry: "./dist/daemon/main.js", apart: /\/(doctor\/state-folder|operations)\.js$/ },
  "dist/daemon/features/transfers/server/thread.cjs": { entry: "./dist/daemon/features/transfers/server/thread.js" },
  "dist/daemon/features/jobs/server/supervisor.cjs": { entry: "./dist/daemon/features/jobs/server/supervisor.js" },
  "dist/daemon/features/terminals/server/supervisor.cjs": {
    entry: "./dist/daemon/features/terminals/server/supervisor.js",
  },
  "dist/daemon/daemon.cjs": {
    entry: "./dist/daemon/daemon.js",
    alias: JSONC,
  },
};

export async function bundleAll() {
  for (const [outfile, { entry, apart, alias, plugins = [] }] of Object.entries(BUNDLES)) {
    await build({
      entryPoints: [entry],
      outfile,
      bundle: true,
      platform: "node",
      target: "node20",
      format: "cjs",
      external: [
        "@number0/iroh",
        "@lydell/node-pty",
        "@vscode/ripgrep",
        // It is seldom used, and would bring a second copy of zod.
        "@agentclientprotocol/sdk",
        "./main.cjs",
        "./quick.cjs",
        "./ssh-proxy.cjs",
        "./zod.cjs",
      ],
      alias,
      // The source stays in memory. Names are kept, for the sake of stack traces.
      minifyWhitespace: true,
      lineLimit: 200,
      plugins: [...plugins, keepPlaces(resolve(dirname(outfile)), apart), englishOnly],
    });
  }
}

/** The terminal emulator is most of the page, and is a file of its own that loads with the first terminal or log. */
export async function bundlePage() {
  await build({
    entryPoints: ["web/index.html", "web/icon.svg", "web/main.tsx", "web/styles/main.css"],
    outdir: "dist/web",
    entryNames: "[name]",
    loader: { ".html": "copy", ".svg": "copy" },
    bundle: true,
    splitting: true,
    format: "esm",
    target: ["chrome116", "firefox124", "safari17.5"],
    minify: true,
  });
}

/** Makes a bundled module's `import.meta.url`, and its imports of what is kept apart, point where they did. */
function keepPlaces(folder, apart) {
  const fromBundle = (path) => `./${relative(folder, path).replaceAll("\\", "/")}`;
  return {
    name: "keep-places",
    setup(bundler) {
      if (apart) {
        bundler.onResolve({ filter: apart }, ({ path, resolveDir, kind }) =>
          kind === "dynamic-import" ? { path: fromBundle(resolve(resolveDir, path)), external: true } : undefined,
        );
      }
      bundler.onLoad({ filter: /\.js$/ }, ({ path }) => {
        if (relative(resolve("dist"), path).startsWith("..")) return undefined;
        const url = `module.require("node:url").pathToFileURL(__dirname + "/${fromBundle(path)}").href`;
        return { contents: readFileSync(path, "utf8").replaceAll("import.meta.url", url) };
      });
    },
  };
}

/** For a bundle that must run with no other file. */
function builtInVersion() {
  const { version } = JSON.parse(readFileSync("package.json", "utf8"));
  const contents = `export const VERSION = ${JSON.stringify(version)};`;
  return {
    name: "built-in-version",
    setup: (bundler) => bundler.onLoad({ filter: /daemon[/\\]base[/\\]version\.js$/ }, () => ({ contents })),
  };
}

/** Half of zod is its messages in other languages. */
const englishOnly = {
  name: "english-only",
  setup(bundler) {
    bundler.onLoad({ filter: /zod[/\\]v4[/\\]locales[/\\]index\.js$/ }, () => ({
      contents: 'export { default as en } from "./en.js";',
    }));
  },
};
