// Files and arguments as people have them: other encodings, CRLF, ACLs, links, and values past a limit.
import { execFileSync } from "node:child_process";
import { chmodSync, chownSync, linkSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import iconv from "iconv-lite";
import t from "tap";
import { smallDisk } from "../support/disk.js";
import { IN_PROCESS } from "../support/in-process.js";
import { Machine, startFleet } from "../support/machine.js";
import { startBridge } from "../support/mcp.js";
import { needs, needsRoot } from "../support/needs.js";

const { atlas } = await startFleet(t, ["atlas"], IN_PROCESS);
const bridge = await startBridge(t, atlas);
const FILES = "/v1/machines/local/files";
const tool = (name, path, rest) => bridge.tool(`file_${name}`, { machine_id: "atlas", path, ...rest });
const failure = (name, path, rest) => bridge.failure(`file_${name}`, { machine_id: "atlas", path, ...rest });
const bytesOf = (name) => readFileSync(atlas.path(name));
const run = (program, ...args) => execFileSync(program, args, { encoding: "utf8" });
const accessTo = (path) => run("getfacl", "-p", path) + run("getfattr", "--absolute-names", "-d", path);

t.test("an upload that is not the whole file is refused", async (t) => {
  atlas.write("upload", "whole");
  const put = (headers) => atlas.api("PUT", `${FILES}/content?path=upload`, Buffer.from("tail"), { headers });
  for (const headers of [
    { "content-range": "bytes 5-8/9" },
    { "content-range": "bytes 0-3/9" },
    { "content-range": "bytes 0-3/*" },
    { range: "bytes=5-" },
    { "content-encoding": "gzip" },
    { "content-type": "multipart/form-data; boundary=x" },
    { "if-none-match": "*" },
  ]) {
    t.equal(JSON.parse((await put(headers)).bytes).error.code, "invalid_argument", JSON.stringify(headers));
    t.equal(atlas.read("upload"), "whole");
  }
  t.equal((await put({ "content-range": "bytes 0-3/4" })).status, 200);
  t.equal(atlas.read("upload"), "tail");
});

t.test("ACLs and attributes stay, and none is inherited", needs("setfacl", "setfattr"), async (t) => {
  const names = ["acl/shared", "acl/plain", ".claude.json", ".mesh/config.json"];
  const [shared, plain, ...settings] = names.map((name) => atlas.write(name, '{ "mdns": false }'));
  for (const path of [shared, ...settings]) {
    chmodSync(path, 0o600);
    run("setfacl", "-m", "u:12345:rw", path);
    run("setfattr", "-n", "user.origin", "-v", "here", path);
  }
  chmodSync(plain, 0o640);
  run("setfacl", "-d", "-m", "u:23456:rwx", atlas.path("acl"));
  const before = names.map((name) => accessTo(atlas.path(name)));
  const { ino } = statSync(shared);
  await tool("edit", shared, { old_text: "false", new_text: "true" });
  await tool("write", plain, { content: "new" });
  await atlas.ok("mcp", "install", "--client", "claude-code");
  await atlas.call("PATCH", "/v1/agent-settings", { host: true });
  t.strictSame(
    names.map((name) => accessTo(atlas.path(name))),
    before,
  );
  t.match(
    names.map((name) => atlas.read(name)),
    [/true/, /new/, /mcpServers/, /"host": true/],
  );
  t.not(statSync(shared).ino, ino, "it is still one rename");
});

t.test("every hard link gets the new content", async (t) => {
  linkSync(atlas.write("links/one", "first line\n"), atlas.path("links/two"));
  await tool("edit", "links/one", { old_text: "first", new_text: "a much longer" });
  t.equal(atlas.read("links/two"), "a much longer line\n");
  await tool("write", "links/two", { content: "short" });
  t.equal(atlas.read("links/one"), "short");
  t.strictSame(readdirSync(atlas.path("links")), ["one", "two"]);
});

t.test("writing in place: bind mounts, full disks and other owners", needsRoot("setpriv", "nsenter"), async (t) => {
  const disk = await smallDisk(t, atlas.path("disk"), "1m");
  const inside = (...words) => run(...disk.prefix, ...words);
  const prefix = [...disk.prefix, "setpriv", "--bounding-set=-chown"];
  const box = new Machine(t, "box", { prefix });
  await box.up();
  const write = (path, content) => box.api("POST", `${FILES}/write`, { path, content });
  const source = `${disk.outside}/source`;
  writeFileSync(source, "old");
  const [mounted, inReadOnly] = ["open/file", "shut/file"].map((name) => box.write(name, ""));
  inside("mount", "--bind", "-o", "ro", box.path("shut"), box.path("shut"));
  for (const path of [mounted, inReadOnly]) {
    inside("mount", "--bind", atlas.path("disk/source"), path);
    t.equal((await write(path, path)).status, 200);
    t.equal(readFileSync(source, "utf8"), path);
  }

  t.equal(JSON.parse((await write(mounted, "x".repeat(2e6))).bytes).error.code, "disk_full");
  t.equal(readFileSync(source, "utf8"), inReadOnly, "the old content is whole");
  t.strictSame(readdirSync(box.path("open")), ["file"]);

  // Holes take space only once they are written over, which is past the point of return.
  run("truncate", "-s", "2000000", source);
  const { error } = JSON.parse((await write(mounted, "x".repeat(2e6))).bytes);
  t.equal(error.code, "disk_full");
  t.ok(readFileSync(/whole in (.*)\.$/.exec(error.message)[1], "utf8") === "x".repeat(2e6), "the new content is whole");

  const theirs = box.write("theirs", "old");
  chownSync(theirs, 12345, 12345);
  await write(theirs, "new");
  t.has(statSync(theirs), { uid: 12345, gid: 12345 });
  t.equal(box.read("theirs"), "new");
});

t.test("line ends", async (t) => {
  for (const [before, old_text, new_text, after, warning] of [
    ["a\r\nb\r\n", "a", "a\nnew", "a\r\nnew\r\nb\r\n"],
    ["a\r\nb\r\n", "\nb", "\nnew\nb", "a\r\nnew\r\nb\r\n"],
    ["a\r\nb", "a\r\n", "a\n", "a\nb"],
    ["a\nb\n", "a", "a\nnew", "a\nnew\nb\n"],
    ["a\r\nb\r\n", "a\r\n", "a\r\nnew\n", "a\r\nnew\nb\r\n", "2 CRLF and 1 LF"],
    ["a\nb\n", "a", "new\r\na", "new\r\na\nb\n", "1 CRLF and 2 LF"],
    ["a\r\nb\n", "a", "new\na", "new\na\r\nb\n", "1 CRLF and 2 LF"],
  ]) {
    for (const encoding of ["utf-8", "utf-16be"]) {
      atlas.write("ends", iconv.encode(before, encoding));
      const reply = await tool("edit", "ends", { old_text, new_text, encoding });
      t.equal(iconv.decode(bytesOf("ends"), encoding), after);
      t.equal(reply.warning, warning && `The file's line ends are now mixed: ${warning}.`);
    }
  }
});

t.test("named encodings", async (t) => {
  // U+0A05 beside U+0100 holds a newline's bytes, and 表 in Shift JIS ends in a backslash's.
  for (const [encoding, line, mark = ""] of [
    ["windows-1252", "“café” €5 — ok"],
    ["utf-16le", "Ā\u0a05Ā😀é", "\ufeff"],
    ["utf-16be", "Ā\u0a05Ā😀é"],
    ["shift_jis", "表示ソ日本語x"],
    ["gb18030", "中文😀é1"],
  ]) {
    const text = `${mark}${`${line}\n`.repeat(30_000)}\\ ${line}`;
    atlas.write("coded", iconv.encode(text, encoding));
    const read = (range) => tool("read", "coded", { encoding, ...range });
    t.has(await read({ start_line: 29_999, line_count: 1 }), {
      content: `${line}\n`,
      encoding: "utf8",
      decodedFrom: encoding,
      nextLine: 30_000,
    });
    let joined = "";
    for (let offset_bytes = 0; offset_bytes < 60;) {
      const page = await read({ offset_bytes, max_bytes: 5 });
      joined += page.content;
      offset_bytes = page.nextOffsetBytes;
    }
    t.equal(joined, text.slice(0, joined.length), encoding);
    for (let offset_bytes = 1; offset_bytes < 12; offset_bytes++) {
      const { content, offsetBytes } = await read({ offset_bytes, max_bytes: 8 });
      t.same(iconv.encode(content, encoding).subarray(0, 1), bytesOf("coded").subarray(offsetBytes, offsetBytes + 1));
      t.ok(text.slice(0, 40).includes(content));
    }
    t.has(await tool("edit", "coded", { old_text: "\\", new_text: line, encoding }), { line: 30_001 });
    t.ok(bytesOf("coded").equals(iconv.encode(text.replace("\\", line), encoding)));
  }

  atlas.write("legacy", Buffer.from("caf\xe9 \x81", "latin1"));
  const encoding = "windows-1252";
  t.match(await failure("edit", "legacy", { old_text: "é", new_text: "日", encoding }), /^ERROR not_text: .*U\+65E5/);
  await tool("edit", "legacy", { old_text: "é", new_text: "€", encoding });
  t.equal(bytesOf("legacy").toString("latin1"), "caf\x80 \x81");
  t.match((await tool("read", "legacy")).note, /is base64.*again with encoding/);
  t.match(await failure("read", "legacy", { encoding: "ansi" }), /^ERROR invalid_argument: .*\n.*windows-1252/);
  atlas.write("wide", Buffer.from("\ufeffwide", "utf16le"));
  t.match((await tool("read", "wide")).note, /encoding utf-16le/);
  t.match(await failure("read", "wide", { encoding }), /^ERROR not_text: .*\n.*utf-16le/);
  t.match(await failure("edit", "wide", { old_text: "w", new_text: "" }), /^ERROR not_text: .*\n.*utf-16le/);
});

t.test("limits are stated in the user's terms, under the name that was typed", async (t) => {
  for (const [line, said] of [
    ["invite --ttl 30d", "--ttl: must be at most 7 days."],
    ["code --idle 2h --max 2d", "--idle: must be at most 1 hour; --max: must be at most 1 day."],
    ["audit -n 20000", "-n: must be at most 10,000."],
    ["job start --timeout 30d atlas true", "--timeout: must be at most 24 days."],
    ["exec -t --timeout 30d atlas true", "at most 24 days."],
  ]) {
    t.match((await atlas.mesh(...line.split(" "))).stderr, said);
  }
  for (const [query, message] of [
    ["path=x&maxBytes=2000000", "maxBytes: must be at most 1 MiB."],
    ["path=x&maxBytes=1k", "maxBytes: must be a number."],
    ["path=x&maxBytes=1.5", "maxBytes: must be a whole number."],
    ["path=", "path: must not be empty."],
  ]) {
    t.equal((await atlas.error("GET", `${FILES}/read?${query}`)).message, message);
  }
  const job = { machine_id: "atlas", command: "true" };
  t.match(await bridge.failure("run_command", { ...job, timeout_sec: 7200 }), "timeout_sec: must be at most 1 hour.");
  t.match(
    await bridge.failure("job_start", { ...job, idempotency_key: "x".repeat(201) }),
    "idempotency_key: must have at most 200 characters.",
  );
});
