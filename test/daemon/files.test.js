import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import {
  appendFileSync,
  chmodSync,
  lstatSync,
  readdirSync,
  readFileSync,
  symlinkSync,
  truncateSync,
  watch,
} from "node:fs";
import { request } from "node:http";
import t from "tap";
import { IN_PROCESS } from "../support/in-process.js";
import { Machine, startFleet } from "../support/machine.js";
import { startBridge } from "../support/mcp.js";
import { needsLinux } from "../support/needs.js";
import { memoryOf, until } from "../support/wait.js";

const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"], IN_PROCESS);
const bridge = await startBridge(t, laptop);
const tool = (name, path, rest) => bridge.tool(`file_${name}`, { machine_id: "atlas", path, ...rest });
const failure = (name, path, rest) => bridge.failure(`file_${name}`, { machine_id: "atlas", path, ...rest });
const content = (path) => `/v1/machines/atlas/files/content?path=${encodeURIComponent(path)}`;
const bytesOf = (name) => readFileSync(atlas.path(name));

t.test("pages add up to the file's bytes, whatever its encoding", async (t) => {
  const text = "\ufeff" + "é日本😀\r\n".repeat(3000);
  const files = {
    utf8: [Buffer.from(text), ["utf8"]],
    empty: [Buffer.alloc(0), ["utf8"]],
    utf16: [Buffer.from(text, "utf16le"), ["base64"]],
    bare16: [Buffer.from("plain", "utf16le"), ["base64"]],
    latin1: [Buffer.from("café", "latin1"), ["base64"]],
    binary: [randomBytes(50_000), ["base64"]],
    mixed: [Buffer.concat([Buffer.of(0xff), Buffer.from("😀".repeat(9000))]), ["base64", "utf8"]],
  };
  for (const [name, [bytes, encodings]] of Object.entries(files)) {
    atlas.write(name, bytes);
    const pages = [];
    for (let offset_bytes = 0; offset_bytes !== null; offset_bytes = pages.at(-1).nextOffsetBytes)
      pages.push(await tool("read", `~/${name}`, { offset_bytes }));
    t.ok(Buffer.concat(pages.map((page) => Buffer.from(page.content, page.encoding))).equals(bytes), name);
    t.strictSame([...new Set(pages.map((page) => page.encoding))], encodings);
    t.ok(pages.every((page) => page.size === bytes.length && page.content.length <= 16_384));
    t.equal(pages.at(-1).truncated, false);
  }
  t.has(await tool("read", "utf8", { offset_bytes: 6, max_bytes: 7 }), { content: "日本", offsetBytes: 5 });
  t.match(await failure("read", "latin1", { offset_bytes: 5 }), /range_invalid/);
});

t.test("line ranges", async (t) => {
  atlas.write("lines", Array.from({ length: 100_000 }, (_, index) => `${index + 1}\n`).join(""));
  const read = (range) => tool("read", "lines", range);
  t.has(await read({ start_line: 90_000, line_count: 2 }), { content: "90000\n90001\n", nextLine: 90_002 });
  t.has(await read({ start_line: 9, max_bytes: 7 }), { content: "9\n10\n", nextLine: 11, truncated: true });
  t.has(await read({ start_line: 99_999, max_bytes: 4 }), { content: "9999", nextLine: null, truncated: true });
  t.has(await read({ start_line: 100_000 }), { content: "100000\n", truncated: false });
  t.match(await failure("read", "lines", { start_line: 200_000 }), /range_invalid.*line 100000/);
  t.match(await failure("read", "lines", { start_line: 1, offset_bytes: 0 }), /not both/);
});

t.test("writing keeps modes and links, and makes parents only when asked", async (t) => {
  chmodSync(atlas.write("run.sh", "old"), 0o751);
  symlinkSync("run.sh", atlas.path("link"));
  t.strictSame(await tool("write", "link", { content: "né" }), { path: atlas.path("run.sh"), size: 3, created: false });
  t.equal(atlas.read("run.sh"), "né");
  t.equal(lstatSync(atlas.path("run.sh")).mode & 0o777, 0o751);
  t.ok(lstatSync(atlas.path("link")).isSymbolicLink());

  t.match(await failure("write", "a/b/c", { content: "" }), /file_not_found[^]*create_parents/);
  await tool("write", "a/b/c", { content: "AP8=", base64: true, create_parents: true });
  for (const bad of ["!!!!", "A", "AP8=AP8="])
    t.match(await failure("write", "a/b/c", { content: bad, base64: true }), /not valid base64/);
  t.strictSame([...bytesOf("a/b/c")], [0, 255]);
  t.match(await failure("write", "new/", { content: "" }), /not_a_file/);
});

t.test("editing changes one match and nothing else", async (t) => {
  atlas.write("conf", Buffer.from("café\r\na=1\r\nb=111\r\n", "latin1"));
  const refusal = (old_text, new_text = "") => failure("edit", "conf", { old_text, new_text });
  t.match(await refusal("11"), /edit_mismatch.*more than once/);
  t.match(await refusal("a=1\nb"), /edit_mismatch.*CRLF/);
  t.match(await refusal("a=1", "é"), /not_text/);
  t.has(await tool("edit", "conf", { old_text: "a=1", new_text: "$&" }), { line: 2 });
  t.equal(bytesOf("conf").toString("latin1"), "café\r\n$&\r\nb=111\r\n");

  const padding = "\n".repeat(256 * 1024 - 1);
  atlas.write("many", `${padding}éa b c d`);
  await Promise.all(
    ["éa", "b", "c", "d"].map((old_text) => tool("edit", "many", { old_text, new_text: old_text.toUpperCase() })),
  );
  t.ok(atlas.read("many") === `${padding}ÉA B C D`, "across chunks, and at the same time");
});

t.test("listing comes in pages", async (t) => {
  const names = Array.from({ length: 700 }, (_, index) => `f ${index}+é`).sort();
  for (const name of names) atlas.write(`folder/${name}`, "x");
  symlinkSync("nowhere", atlas.path("folder/z"));
  const entries = [];
  for (let after; after !== null;) {
    const page = await tool("list", "folder", { after });
    entries.push(...page.entries);
    after = page.nextAfter;
  }
  t.strictSame(
    entries.map(({ name }) => name),
    [...names, "z"],
  );
  t.has(entries[0], { type: "file", size: 1 });
  t.has(entries.at(-1), { type: "symlink", target: "nowhere" });
});

t.test("streams honour Range", async (t) => {
  const bytes = randomBytes(3_000_000);
  t.has(await laptop.call("PUT", content("blob"), bytes), { size: bytes.length, created: true });
  t.ok((await laptop.api("GET", content("blob"))).bytes.equals(bytes));
  const get = (range) => laptop.api("GET", content("blob"), undefined, { headers: { range } });
  for (const [range, start, end] of [
    ["5-9", 5, 9],
    ["-3", 2_999_997, 2_999_999],
    ["2999990-", 2_999_990, 2_999_999],
  ]) {
    const reply = await get(`bytes=${range}`);
    t.has(reply, { status: 206, headers: { "content-range": `bytes ${start}-${end}/3000000` } });
    t.ok(reply.bytes.equals(bytes.subarray(start, end + 1)));
  }
  t.has(await get("bytes=3000000-"), { status: 416, headers: { "content-range": "bytes */3000000" } });
  t.has(await laptop.error("PUT", content("no/folder"), bytes), { code: "file_not_found" });
  t.has(await laptop.call("PUT", content("blob"), ""), { size: 0, created: false });
  t.has(await laptop.api("GET", content("blob")), { status: 200, headers: { "content-length": "0" } });
});

t.test("an upload that is cut short leaves only the old file", async (t) => {
  (await startUpload(t, "cut", laptop, atlas)).destroy();
  await until("the draft to go", () => readdirSync(atlas.path("cut")).length === 1);
  t.equal(atlas.read("cut/file"), "old");
});

/** An upload that has begun, and waits. */
async function startUpload(t, folder, laptop, atlas) {
  atlas.write(`${folder}/file`, "old");
  const { url, token } = laptop.daemon;
  const headers = { authorization: `Bearer ${token}` };
  const upload = request(url + content(`${folder}/file`), { method: "PUT", headers });
  t.teardown(() => upload.destroy());
  upload.on("error", () => {}).write("new");
  await until("the draft", () => readdirSync(atlas.path(folder)).length === 2);
  return upload;
}

t.test("the next start removes the draft that a crash left, and nothing else", async (t) => {
  const atlas = await new Machine(t, "atlas").up();
  await startUpload(t, "crash", atlas, atlas);
  atlas.write("crash/.mesh-write-0123456789abcdef", "another daemon's");
  await atlas.kill();
  await atlas.up();
  await until("the note to go", () => readdirSync(atlas.path(".mesh/drafts")).length === 0);
  t.strictSame(readdirSync(atlas.path("crash")).sort(), [".mesh-write-0123456789abcdef", "file"]);
  t.equal(atlas.read("crash/file"), "old");
});

t.test("an edit gives way to whatever writes the file meanwhile", async (t) => {
  // Large, so that the edit is still copying it when the other write comes.
  const path = atlas.write("race/file", "first\n");
  truncateSync(path, 100e6);
  let hasWritten = false;
  const watcher = watch(atlas.path("race"), () => {
    if (!hasWritten) appendFileSync(path, "theirs");
    hasWritten = true;
  });
  t.teardown(() => watcher.close());
  t.match(await failure("edit", path, { old_text: "first", new_text: "ours" }), /^ERROR file_changed: .*was not made/);
  const bytes = readFileSync(path);
  t.strictSame([String(bytes.subarray(0, 5)), String(bytes.subarray(-6))], ["first", "theirs"]);
  t.strictSame(readdirSync(atlas.path("race")), ["file"]);
});

t.test("memory does not grow with the file", needsLinux, async (t) => {
  const box = await new Machine(t, "box").up();
  const files = "/v1/machines/local/files";
  truncateSync(box.write("big", ""), 300e6);
  appendFileSync(box.path("big"), "\nend");
  t.has(await box.call("POST", `${files}/edit`, { path: "big", oldText: "end", newText: "last" }), { size: 300e6 + 5 });
  t.has(await box.call("GET", `${files}/read?path=big&startLine=2`), { content: "last" });
  t.ok(memoryOf(box.daemon.pid, "VmHWM") < 250);
});

t.test("a file that states no size is read to its end, if it has one", needsLinux, async (t) => {
  t.equal((await tool("read", "/proc/version")).content, readFileSync("/proc/version", "utf8"));
  t.same((await laptop.api("GET", content("/proc/version"))).bytes, readFileSync("/proc/version"));
  t.has(await laptop.error("GET", content("/proc/self/pagemap")), { code: "too_large" }, "endless is not cut silently");
});

t.test("special files, the state folder and missing capabilities are refused", async (t) => {
  execFileSync("mkfifo", [atlas.path("fifo")]);
  symlinkSync(".mesh", atlas.path("state"));
  const change = { old_text: "a", new_text: "b" };
  for (const [path, code] of [
    ["fifo", "not_a_file"],
    ["~", "not_a_file"],
    ["state/daemon.json", "path_protected"],
  ]) {
    for (const [name, rest] of [["read"], ["write", { content: "" }], ["edit", change]])
      t.match(await failure(name, path, rest), `ERROR ${code}`, `${name} ${path}`);
    t.has(await laptop.error("GET", content(path)), { code });
  }
  t.match(await failure("read", "/dev/zero"), /not_a_file.*device/);
  t.match(await failure("list", "state"), /path_protected/);

  await atlas.ok("allow", "laptop", "files.write");
  await tool("write", "audited", { content: "a secret" });
  t.match(await failure("edit", "audited", change), /capability_denied/);
  const audit = await until("the entry", async () => {
    const text = JSON.stringify(await atlas.call("GET", "/v1/audit"));
    return text.includes(atlas.path("audited")) && text;
  });
  t.notMatch(audit, "a secret");
});
