import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import t from "tap";
import { matcher } from "../../dist/daemon/base/patterns.js";
import { scratch } from "../support/machine.js";
import { needs } from "../support/needs.js";
import { SEED, setting } from "../support/seed.js";

const fitting = (patterns, paths) => paths.filter((path) => matcher(patterns)(path, false));

t.test("**/ stands for whole folders", async (t) => {
  t.strictSame(fitting(["**/test"], ["test", "a/b/test", "latest", "a/contest", "tests"]), ["test", "a/b/test"]);
  t.strictSame(fitting(["a/**/z"], ["a/z", "a/b/c/z", "a/bz", "a/b/cz"]), ["a/z", "a/b/c/z"]);
});

t.test("the most patterns that are allowed, on the longest paths", async (t) => {
  const isExcluded = matcher(Array.from({ length: 256 }, (_, at) => `${"**a".repeat(84)}${at}`));
  const folder = `${"a".repeat(255)}/`.repeat(15);
  const names = Array.from({ length: 300 }, (_, at) => `${"a".repeat(250)}${at}`);
  t.strictSame(
    names.filter((name) => isExcluded(folder + name, false)),
    names.slice(0, 256),
  );
});

t.test("generated patterns leave out what rsync leaves out", needs("rsync"), async (t) => {
  const root = scratch(t);
  const entries = [];
  const fill = (folder, depth) => {
    for (const name of ["b", "ba", ".a", "a1", "]", "a-", "*"]) entries.push({ path: folder + name, isFolder: false });
    for (const name of depth < 3 ? ["a", "ab"] : []) {
      entries.push({ path: folder + name, isFolder: true });
      fill(`${folder}${name}/`, depth + 1);
    }
  };
  fill("", 0);
  for (const { path, isFolder } of entries) {
    if (isFolder) mkdirSync(join(root, path));
    else writeFileSync(join(root, path), "");
  }
  const sets = ["[ab]", "[!a]", "[^b]", "[]a]", "[!]]", "[a-]", "[0-b]", "[[:digit:]]", "[\\]]"];
  const name = fc
    .array(fc.constantFrom(..."aabb**?", "**", "ab", "\\*", ...sets), { minLength: 1, maxLength: 3 })
    .map((tokens) => tokens.join(""));
  const pattern = fc
    .tuple(
      fc.constantFrom("", "", "/", "**/"),
      fc.array(name, { minLength: 1, maxLength: 3 }),
      fc.constantFrom("", "", "", "/", "/***"),
    )
    .map(([start, names, end]) => start + names.join("/") + end)
    // Between slashes, mesh also takes ** for no folder at all, as git does.
    .filter((text) => !/\/\*{2,}\//.test(text));
  const lists = fc.sample(fc.array(pattern, { minLength: 1, maxLength: 4 }), {
    seed: SEED,
    numRuns: Math.ceil(setting("MESH_SOAK_INPUTS", 300) / 5),
  });
  const differing = lists.filter((patterns) => {
    const args = ["-r", "--list-only", ...patterns.map((text) => `--exclude=${text}`), `${root}/`];
    const theirs = execFileSync("rsync", args, { encoding: "utf8" }).match(/\S+$/gm);
    const isExcluded = matcher(patterns);
    const excluded = entries.filter(({ path, isFolder }) => isExcluded(path, isFolder));
    const ours = entries.filter(({ path }) => !excluded.some((gone) => `${path}/`.startsWith(`${gone.path}/`)));
    return [".", ...ours.map(({ path }) => path)].sort().join(" ") !== theirs.sort().join(" ");
  });
  t.strictSame(differing, [], `seed ${SEED}`);
});
