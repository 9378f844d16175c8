// Generated trees, synced by mesh and judged by rsync and git.
import { execFileSync, spawnSync } from "node:child_process";
import * as fs from "node:fs";
import { dice } from "../support/seed.js";
import { a, sh, twin } from "./twin-trees.js";

/** From b to a, which share a disk. The result has every change, sorted. */
export async function sync(source, destPath, { exclude, ...options } = {}) {
  const ends = { sourceMachine: "b", sourcePaths: [source], destMachine: "local", destPath };
  const { bytes } = await a.api("POST", "/v1/transfers/run", { ...ends, exclude, sync: options });
  const lines = String(bytes)
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  const changes = lines.flatMap(({ changed = [] }) => changed.map(({ action, path }) => `${action} ${path}`));
  return { ...lines.at(-1), changes: changes.sort() };
}

/** Names, modes, contents, link targets and files' times. With `isExact`, whatever shows that something was touched. */
export function survey(folder, isExact = false, prefix = "") {
  return fs
    .readdirSync(folder)
    .sort()
    .flatMap((entry) => {
      const [path, name] = [`${folder}/${entry}`, prefix + entry];
      const stat = fs.lstatSync(path);
      const mode = stat.mode.toString(8) + (isExact ? ` ${stat.ino} ${stat.ctimeMs}` : "");
      if (stat.isDirectory()) return [`${name}/ ${mode}`, ...survey(path, isExact, `${name}/`)];
      if (stat.isSymbolicLink()) return `${name} -> ${fs.readlinkSync(path)}`;
      return `${name} ${mode} ${stat.mtimeMs} ${fs.readFileSync(path)}`;
    });
}

export const filesIn = (folder, prefix = "") =>
  fs
    .readdirSync(folder, { withFileTypes: true })
    .flatMap((entry) =>
      entry.isDirectory() ? filesIn(`${folder}/${entry.name}`, `${prefix}${entry.name}/`) : prefix + entry.name,
    )
    .sort();

/** Any name may be of any kind, and links lead out of the tree. */
function grow(folder, roll, depth, outside) {
  const { pick, below } = roll;
  fs.mkdirSync(folder, pick([0o755, 0o700]));
  for (const name of ["p", "q", "r.log", "s"].filter(() => below(4) > 0)) {
    const path = `${folder}/${name}`;
    const kind = pick(["file", "file", "folder", "folder", "link"]);
    if (kind === "link") fs.symlinkSync(pick(["p", "none", outside]), path);
    if (kind === "folder" && depth > 0) grow(path, roll, depth - 1, outside);
    if (kind !== "file") continue;
    fs.writeFileSync(path, pick(["one", "two", "three"]), { mode: pick([0o644, 0o755, 0o600]) });
    fs.utimesSync(path, 1e9, pick([1e9, 1e9, 1.1e9]));
  }
}

export async function likeRsync(t, rounds) {
  const outside = a.path("outside");
  a.write("outside/p", "kept");
  const before = survey(outside, true);
  let deleted = 0;
  for (let round = 0; round < rounds; round++) {
    const { pick, below } = dice(`sync ${round}`);
    const [ours, theirs] = twin((top) => {
      for (const side of ["s", "d"]) grow(`${top}/${side}`, dice(`sync ${side} ${round}`), 2, outside);
    });
    const options = { delete: below(4) > 0, checksum: below(2) > 0, exclude: pick([[], [], ["*.log"], ["/q", "p/s"]]) };
    const flags = [
      ...["delete", "checksum"].filter((name) => options[name]).map((name) => `--${name}`),
      ...options.exclude.map((glob) => `--exclude=${glob}`),
    ];
    const [source, dest] = [`${ours}/s${pick(["", "/"])}`, `${ours}/d${pick(["", "/"])}`];
    const untouched = survey(ours, true);
    const dry = await sync(source, dest, { ...options, dryRun: true });
    const afterDry = survey(ours, true);
    const real = await sync(source, dest, options);
    const again = await sync(source, dest, options);
    const { status } = spawnSync("rsync", ["-a", ...flags, "s/", "d"], { cwd: theirs });
    const found = [afterDry, dry.changes, real.status === "done", survey(ours), again.changes];
    const wanted = [untouched, real.changes, status === 0, survey(theirs), []];
    if (JSON.stringify(found) !== JSON.stringify(wanted)) return t.strictSame(found, wanted, `${round}: ${flags}`);
    deleted += real.deleted;
  }
  t.strictSame(survey(outside, true), before, "nothing is done through a link");
  t.ok(deleted > rounds, `all agree, and ${deleted} were deleted`);
}

const NAMES = ["a", "b", "ab", "a.log", "B.LOG", "é", "#c", "!d", "e ", "[f]"];
const PARTS = [
  ...NAMES,
  "*",
  "*",
  "**",
  "*.log",
  "a*",
  "a**b",
  "?",
  "??",
  "[a-b]",
  "[!a]*",
  "\\#c",
  "\\!d",
  "e\\ ",
  "\\[f]",
  "[f",
  "b\\",
];

function growIgnored(folder, roll, depth) {
  const { pick, below } = roll;
  const parts = () => Array.from({ length: pick([1, 1, 1, 2, 3]) }, () => pick(PARTS)).join("/");
  const line = () => pick(["", "", "!"]) + pick(["", "", "/"]) + parts() + pick(["", "", "/", "  "]);
  fs.mkdirSync(folder);
  const text = pick(["", "\ufeff"]) + Array.from({ length: 1 + below(5) }, line).join(pick(["\n", "\r\n"]));
  if (depth === 2 || below(2)) fs.writeFileSync(`${folder}/.gitignore`, text);
  for (const name of NAMES.filter(() => below(2))) {
    if (depth > 0 && below(2)) growIgnored(`${folder}/${name}`, roll, depth - 1);
    else fs.writeFileSync(`${folder}/${name}`, "");
  }
}

export function git(cwd, ...words) {
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: "1", GIT_LITERAL_PATHSPECS: "1" };
  return execFileSync("git", words, { cwd, env, encoding: "utf8", stdio: "pipe" }).split("\0").filter(Boolean).sort();
}

export async function likeGit(t, rounds) {
  let ignored = 0;
  for (let round = 0; round < rounds; round++) {
    const roll = dice(`ignore ${round}`);
    const [source, dest] = [a.path(`repo${round}`), a.path(`copy${round}`)];
    growIgnored(source, roll, 2);
    const all = filesIn(source);
    git(source, "init", "--template=", `--object-format=${roll.pick(["sha1", "sha256"])}`);
    a.write(`repo${round}/.git/info/exclude`, roll.pick(PARTS));
    const tracked = all.filter(() => roll.below(8) === 0);
    git(source, "-c", `index.version=${roll.pick([2, 4])}`, "add", roll.pick(["-f", "-fN"]), "--", ...tracked);
    const listed = git(source, "ls-files", "-zco", "--exclude-standard");
    await sync(source, dest);
    const copied = filesIn(dest);
    // With everything at the destination, and the source's files gone, only what git ignores may stay.
    await sync(source, dest, { noIgnore: true, exclude: [".git"] });
    const gone = all.filter((path) => !path.endsWith(".gitignore") && !tracked.includes(path));
    for (const path of gone) fs.rmSync(`${source}/${path}`);
    await sync(source, dest, { delete: true });
    const found = [copied, filesIn(dest)];
    const wanted = [listed, all.filter((path) => !(gone.includes(path) && listed.includes(path)))];
    if (JSON.stringify(found) !== JSON.stringify(wanted))
      return t.strictSame(found, wanted, `round ${round}`, {
        rules: sh(source, "cat -A .git/info/exclude; echo; grep -r '' --include=.gitignore | cat -A"),
      });
    ignored += all.length - listed.length;
  }
  t.ok(ignored > rounds, `all agree, and ${ignored} were ignored`);
}
