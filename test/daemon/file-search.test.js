// What a coding agent does with files: search, look at a picture, and change several places.
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { linkSync, mkdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import iconv from "iconv-lite";
import jpeg from "jpeg-js";
import { PNG } from "pngjs";
import t from "tap";
import { IN_PROCESS, override } from "../support/in-process.js";
import { startFleet } from "../support/machine.js";
import { startBridge } from "../support/mcp.js";

const { atlas } = await startFleet(t, ["atlas"], IN_PROCESS);
const bridge = await startBridge(t, atlas);
const FILES = "/v1/machines/local/files";
const tool = (name, path, rest) => bridge.tool(`file_${name}`, { machine_id: "atlas", path, ...rest });
const failure = (name, path, rest) => bridge.failure(`file_${name}`, { machine_id: "atlas", path, ...rest });
const inside = (folder, path) => path.slice(atlas.path(folder).length + 1);

async function found(folder, options) {
  const { matches, paths = matches.map(({ path }) => path) } = await tool("search", folder, options);
  return paths.map((path) => inside(folder, path));
}

t.test("which files a search looks in", async (t) => {
  const names = ["a.js", "b.md", "src/c.ts", "src/deep/d.ts", "lib/src/e.ts", "built/f.js", "g.log", ".hidden/h.js"];
  for (const name of names) atlas.write(`repo/${name}`, "needle\n");
  atlas.write("repo/.gitignore", "built/\n*.log\n");
  atlas.write("repo/binary", "\0needle\n");
  symlinkSync("src", atlas.path("repo/link"));
  const usual = ["a.js", "b.md", "lib/src/e.ts", "src/c.ts", "src/deep/d.ts"];
  for (const [options, wanted] of [
    [{}, usual],
    [{ glob: "*" }, usual],
    [{ glob: "*.log" }, []],
    [{ glob: "*.{js,md}" }, ["a.js", "b.md"]],
    [{ glob: "src/*.ts" }, ["src/c.ts"]],
    [{ glob: "src/**" }, ["src/c.ts", "src/deep/d.ts"]],
    [{ glob: "**/src/*.ts" }, ["lib/src/e.ts", "src/c.ts"]],
    [{ glob: "!*.ts" }, ["a.js", "b.md"]],
    [{ glob: "*.js", hidden: true }, [".hidden/h.js", "a.js"]],
    [{ glob: "*.js", no_ignore: true }, ["a.js", "built/f.js"]],
    [{ glob: "*.ts", pattern: undefined }, usual.slice(2)],
    [{ pattern: "NEEDLE" }, []],
    [{ pattern: "NEEDLE", ignore_case: true }, usual],
  ])
    t.same(await found("repo", { pattern: "needle", ...options }), wanted, JSON.stringify(options));

  atlas.write("repo/src/.git/HEAD", "");
  atlas.write("repo/src/i.log", "needle\n");
  t.same(await found("repo/src", { glob: "*.log" }), ["i.log"], "a repository is not ruled by a .gitignore above it");
});

t.test("a pattern stays a pattern", async (t) => {
  atlas.write("-odd/--files", "use --pre=touch here\nf(x)\n");
  t.match((await tool("search", "-odd", { pattern: "--pre=touch" })).matches, [{ line: 1 }]);
  t.match((await tool("search", "-odd/--files", { pattern: "f(", literal: true })).matches, [{ text: "f(x)" }]);
  t.match(await failure("search", "-odd", { pattern: "f(" }), /invalid_argument.*unclosed group.*literal/s);
  t.match(await failure("search", "-odd", { pattern: "x", glob: "[a" }), /invalid_argument.*glob/);
  t.match(await failure("search", "nowhere", { pattern: "x" }), /file_not_found/);
});

t.test("lines come with their context, whatever the file is like", async (t) => {
  atlas.write("lines/crlf\nname", "one\r\ntwo é\r\nthree\r\ntwo\r\nfive");
  atlas.write("lines/min.js", `${"é".repeat(500_000)}two${"é".repeat(500_000)}`);
  const [first, second, long] = (await tool("search", "lines", { pattern: "two", context: 2 })).matches;
  const path = atlas.path("lines/crlf\nname");
  t.same(first, { path, line: 2, text: "two é", before: ["one"], after: ["three", "two"] });
  t.same(second, { path, line: 4, text: "two", before: ["two é", "three"], after: ["five"] });
  t.match(long.text, /^…é{40,200}twoé{40,200}…$/);
  t.match((await tool("search", "lines", { pattern: "two$" })).matches, [{ line: 4 }]);
});

t.test("pages give each match once, in order", async (t) => {
  const wanted = [];
  for (let file = 100; file < 240; file++) {
    atlas.write(`many/${file}`, "hit\nmiss\nhit\nhit\n");
    wanted.push(...[1, 3, 4].map((line) => `${file}:${line}`));
  }
  const seen = [];
  for (let after; after !== null;) {
    const page = await tool("search", "many", { pattern: "hit", after });
    seen.push(...page.matches.map(({ path, line }) => `${inside("many", path)}:${line}`));
    after = page.nextAfter;
  }
  t.same(seen, wanted);
  const { nextAfter } = await tool("search", "many", { limit: 139 });
  t.same(await found("many", { after: nextAfter }), ["239"]);
});

t.test("the state folder is never shown, and a search has a deadline", async (t) => {
  mkdirSync(atlas.path("backup"));
  linkSync(atlas.path(".mesh/identity.key"), atlas.path("backup/key"));
  const all = { hidden: true, no_ignore: true };
  t.same(await found("~", { pattern: "PRIVATE KEY", ...all }), []);
  t.same(await found("~", { glob: "trust.json", ...all }), []);
  t.match(await failure("search", ".mesh", { pattern: "." }), /path_protected/);
  t.teardown(() => rmSync(atlas.path(".mesh/.ignore")));
  // ripgrep would wait for ever on this, if it entered the folder.
  execFileSync("mkfifo", [atlas.path(".mesh/.ignore")]);
  t.same(await found("~", { pattern: "PRIVATE KEY", hidden: true }), []);
  override(t, { search: 0 });
  t.match(await failure("search", "many", { pattern: "hit" }), /search_timed_out/);
});

t.test("a read counts the file's lines", async (t) => {
  for (const [content, total, options] of [
    ["", 0],
    ["a", 1],
    ["a\r\nb\r\n", 2],
    ["line\n".repeat(100_000) + "last", 100_001, { start_line: 7, line_count: 1 }],
    [Buffer.from("\ufeffa\nb", "utf16le"), 2, { encoding: "utf-16le", line_count: 1 }],
    ["\0\n", null],
  ]) {
    atlas.write("counted", content);
    t.equal((await tool("read", "counted", options)).totalLines, total);
  }
});

t.test("a name that is not found is matched with its look-alike", async (t) => {
  for (const [real, typed] of [
    ["Shots/9.41\u202fAM.png", "Shots/9.41 AM.png"],
    ["Shots/cafe\u0301", "shots/café"],
    ["Shots/résumé", "Shots/Resume"],
  ]) {
    atlas.write(real, "");
    const error = await atlas.error("GET", `${FILES}/read?path=${encodeURIComponent(typed)}`);
    t.same([error.code, error.details.lookAlike], ["file_not_found", atlas.path(real)]);
  }
  t.match(await failure("read", "Shots/9.41 AM.png"), /U\+202F/);
  t.notMatch(await failure("read", ".MESH/identity.key"), /look-alike/);
});

t.test("a picture comes as an image", async (t) => {
  const pixels = (width, height) => ({ width, height, data: randomBytes(width * height * 4) });
  const png = (width, height) => PNG.sync.write(Object.assign(new PNG(), pixels(width, height)));
  const read = (path, rest) => bridge.raw("file_read", { machine_id: "atlas", path, ...rest });
  const imageOf = ({ content }) => content.find(({ type }) => type === "image");

  atlas.write("plot.txt", png(100, 100));
  const small = await read("plot.txt");
  t.same(imageOf(small), {
    type: "image",
    mimeType: "image/png",
    data: readFileSync(atlas.path("plot.txt"), "base64"),
  });
  t.match(small.structuredContent, { encoding: "base64", truncated: true, content: /^iVBOR/ }, "the released fields");
  for (const asked of [{ base64: true }, { offset_bytes: 0 }, { max_bytes: 100 }])
    t.notOk(imageOf(await read("plot.txt", asked)), JSON.stringify(asked));

  atlas.write("tall.png", png(10, 9000));
  t.equal(PNG.sync.read(Buffer.from(imageOf(await read("tall.png")).data, "base64")).height, 1568);
  atlas.write("wide.jpg", jpeg.encode(pixels(3136, 16)).data);
  t.match(jpeg.decode(Buffer.from(imageOf(await read("wide.jpg")).data, "base64")), { width: 1568, height: 8 });
  atlas.write("huge.gif", Buffer.concat([Buffer.from("GIF89a"), Buffer.alloc(800_000)]));
  const huge = await read("huge.gif");
  t.notOk(imageOf(huge));
  t.match(huge.structuredContent.note, /not shown.*smaller/);
});

t.test("several edits are made all or none, and show their lines", async (t) => {
  const before = "a = old\nkeep\nb = old + old\nend\n";
  atlas.write("code", before);
  const edits = [
    { old_text: "old", new_text: "new", replace_all: true },
    { old_text: "a = new", new_text: "// one\n// two\na = new" },
  ];
  const missing = { old_text: "absent", new_text: "" };
  t.match(await failure("edit", "code", { edits: [...edits, missing] }), /edit_mismatch: Edit 3 of 3/);
  t.match(await failure("edit", "code", { edits, ...missing }), /invalid_argument/);
  t.match(await failure("edit", "code", { old_text: "old" }), /invalid_argument/);
  t.equal(atlas.read("code"), before);

  const { replacements, changes } = await tool("edit", "code", { edits });
  t.equal(atlas.read("code"), "// one\n// two\na = new\nkeep\nb = new + new\nend\n");
  t.equal(replacements, 4);
  t.same(changes, [
    { line: 1, text: "// one\n// two\na = new" },
    { line: 5, text: "b = new + new" },
  ]);
});

t.test("replace_all agrees with String.replaceAll, across chunks and in any encoding", async (t) => {
  const text = `${"日本語の行です。".repeat(9)}ああああ あ\r\n`.repeat(4000);
  for (const encoding of ["utf-8", "shift_jis", "utf-16le"]) {
    atlas.write("big", iconv.encode(text, encoding));
    const edited = await tool("edit", "big", { old_text: "ああ", new_text: "x\n", replace_all: true, encoding });
    t.ok(readFileSync(atlas.path("big")).equals(iconv.encode(text.replaceAll("ああ", "x\r\n"), encoding)), encoding);
    t.same([edited.replacements, edited.warning], [8000, undefined]);
  }
});

t.test("mesh ls lists a folder, a file or a wildcard", async (t) => {
  t.match(await atlas.ok("ls", "atlas:repo"), /^-rw\S+ +7 B +\d{4}-.* a\.js$.*^d.* built\/$.* link -> src$/ms);
  t.equal((await atlas.json("ls", "atlas:many/1*")).entries.length, 100);
  t.match((await atlas.mesh("ls", "atlas")).stderr, /mesh ls atlas:/);
});
