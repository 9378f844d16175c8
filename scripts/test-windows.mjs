// Runs test/windows with Windows' Node under Wine. It needs wine, binutils and micromamba, and keeps what it fetches and
// builds in ~/.cache/mesh-wine. On Windows itself, `npm test` runs the same tests with no Wine.
//
//   node scripts/test-windows.mjs [FILE...]
import { spawn, spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { copyFileSync, cpSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { wineFolders, wineVariables } from "../test/support/wine.js";

const CONDA_PACKAGES = ["nodejs=20", "powershell=7.5.4"];
const CACHE = join(process.env.XDG_CACHE_HOME || join(homedir(), ".cache"), "mesh-wine");
const { programs, app, prefix } = wineFolders(CACHE);
const system32 = join(prefix, "drive_c/windows/system32");

async function run([program, ...args], options) {
  const child = spawn(program, args, { stdio: ["ignore", "ignore", "inherit"], ...options });
  const [code] = await once(child, "exit");
  if (code !== 0) throw new Error(`${program} ${args.join(" ")} ended with ${code}`);
}

/** Makes `folder` anew, unless it was finished earlier from the same `inputs`. */
async function cached(folder, inputs, make) {
  const stamp = join(folder, ".made-from");
  const digest = createHash("sha256").update(inputs).digest("hex");
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === digest) return;
  rmSync(folder, { recursive: true, force: true });
  await make();
  writeFileSync(stamp, digest);
}

function fetchPrograms() {
  const source = ["--platform", "win-64", "--override-channels", "-c", "conda-forge", "--no-deps"];
  return run(["micromamba", "create", "-q", "-y", "-p", programs, ...source, ...CONDA_PACKAGES]);
}

function installPackages() {
  for (const name of ["package.json", "package-lock.json"]) cpSync(name, join(app, name));
  const quiet = ["--prefer-offline", "--no-audit", "--no-fund", "--loglevel=error"];
  return run(["npm", "ci", "--os=win32", "--cpu=x64", "--ignore-scripts", "--omit=dev", ...quiet], { cwd: app });
}

async function makePrefix(fetching) {
  const env = { ...process.env, ...wineVariables(CACHE) };
  mkdirSync(prefix, { recursive: true });
  try {
    // With mscoree on, Wine would offer to download Mono.
    await run(["wine", "wineboot", "--init"], {
      env: { ...env, WINEDLLOVERRIDES: "mscoree,mshtml,winemenubuilder.exe=d" },
      stdio: "ignore",
    });
    await run(["wine", "winecfg", "-v", "win10"], { env });
    await addRandomLibrary();
    await fetching;
    // Wine's own powershell.exe is an empty stub, so PowerShell 7 takes its place.
    const folder = join(system32, "WindowsPowerShell/v1.0");
    await run(["cp", "-al", `${programs}/powershell/.`, folder]);
    copyFileSync(join(folder, "pwsh.exe"), join(folder, "powershell.exe"));
    const override = ["HKCU\\Software\\Wine\\DllOverrides", "/v", "powershell.exe", "/d", "native", "/f"];
    await run(["wine", "reg", "add", ...override], { env });
  } finally {
    spawnSync("wineserver", ["--kill"], { env });
  }
}

/** Rust's standard library imports ProcessPrng, which Wine 8 lacks. A DLL with no code can forward it to RtlGenRandom. */
async function addRandomLibrary() {
  const library = join(system32, "bcryptprimitives.dll");
  if (existsSync(library)) return;
  const options = { cwd: prefix };
  writeFileSync(join(prefix, "forward.def"), "EXPORTS\nProcessPrng = advapi32.SystemFunction036\n");
  await run(["as", "-o", "nothing.o", "/dev/null"], options);
  await run(["objcopy", "--output-target=pe-x86-64", "nothing.o"], options);
  await run(["ld", "-m", "i386pep", "--shared", "--entry=0", "-o", library, "forward.def", "nothing.o"], options);
}

process.chdir(fileURLToPath(new URL("..", import.meta.url)));
const missing = ["wine", "micromamba", "objcopy", "flock"].filter((name) => spawnSync(name, ["--version"]).error);
if (missing.length > 0 || process.platform !== "linux" || process.arch !== "x64") {
  console.error(
    `This needs Linux on x64, with wine, binutils and micromamba. Missing: ${missing.join(", ") || "none"}.`,
  );
  process.exit(1);
}

// Two runs would share one Wine server.
if (!process.env.MESH_TEST_WINE) {
  mkdirSync(CACHE, { recursive: true });
  const env = { ...process.env, MESH_TEST_WINE: CACHE };
  process.exit(spawnSync("flock", ["--close", CACHE, ...process.argv], { stdio: "inherit", env }).status ?? 1);
}

const wineVersion = spawnSync("wine", ["--version"]).stdout;
const fetching = cached(programs, CONDA_PACKAGES.join(), fetchPrograms);
await Promise.all([
  fetching,
  cached(app, readFileSync("package-lock.json"), installPackages),
  cached(prefix, [wineVersion, ...CONDA_PACKAGES].join(), () => makePrefix(fetching)),
]);
for (const path of ["dist", "package.json", "mcp-bridge/skill"]) {
  rmSync(join(app, path), { recursive: true, force: true });
  cpSync(path, join(app, path), { recursive: true });
}
console.log(`Wine is set up (${process.uptime().toFixed(1)} s)`);

const files = process.argv.length > 2 ? process.argv.slice(2) : ["test/windows"];
const options = { stdio: "inherit", env: { ...process.env, TAP_JOBS: "1" } };
process.exit(spawnSync(process.execPath, ["scripts/test.mjs", ...files], options).status ?? 1);
