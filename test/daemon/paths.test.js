import { linkSync, mkdirSync, symlinkSync } from "node:fs";
import t from "tap";
import { expandWildcards } from "../../dist/cli/wildcards.js";
import { DaemonClient } from "../../dist/daemon/client/client.js";
import { linuxMounts, macMounts } from "../../dist/daemon/platform/mounts.js";
import { windowsPathProblem, withoutNamespace } from "../../dist/daemon/platform/windows-path.js";
import { IN_PROCESS } from "../support/in-process.js";
import { startFleet } from "../support/machine.js";
import { json, startLiar } from "../support/rogue.js";

const { a, b } = await startFleet(t, ["a", "b"], IN_PROCESS);
const liar = await startLiar(t, a);
const client = new DaemonClient(a.meshHome);
const url = (route, query) => `/v1/machines/b/${route}?${new URLSearchParams(query)}`;
const entryOf = (name) => ({ name, type: "file", size: 0, mode: "644", modifiedAt: null });
const listing = (names, nextAfter = null) =>
  json({ path: "/x", entries: names.map(entryOf), total: 4, truncated: nextAfter !== null, nextAfter });

t.test(".. leads up from where a link went", async (t) => {
  b.write("config", "home");
  b.write("releases/config", "releases");
  b.write("releases/v2/app", "");
  symlinkSync("releases/v2", b.path("current"));
  t.equal(String((await a.api("GET", url("files/content", { path: "current/../config" }))).bytes), "releases");
  t.equal((await a.call("GET", url("files", { path: "~/current/.." }))).path, b.path("releases"));
  await a.call("POST", "/v1/machines/b/files/write", { path: "current/../config", content: "new" });
  t.strictSame([b.read("config"), b.read("releases/config")], ["home", "new"]);
  t.equal((await a.exec("b", "pwd", { cwd: "current/.." })).stdout, `${b.path("releases")}\n`);
  t.equal((await a.exec("b", "pwd", { cwd: "current" })).stdout, `${b.path("current")}\n`);
  const { workspaces } = await b.call("PATCH", "/v1/agent-settings", { allow: b.path("current") + "/.." });
  t.strictSame(workspaces, [b.path("releases")]);

  for (const path of ["missing/../config", "config/../config", "config/."])
    t.equal((await a.error("GET", url("files/read", { path }))).code, "file_not_found", path);
  t.equal((await a.error("POST", "/v1/machines/b/exec", { command: "pwd", cwd: "missing/.." })).code, "cwd_not_found");
  t.equal(
    (await a.error("GET", url("files/read", { path: "current/../../.mesh/identity.key" }))).code,
    "path_protected",
  );
});

t.test("a large folder is paged whole and in order, and a wildcard finds its few", async (t) => {
  const names = Array.from({ length: 5000 }, (_, at) => `f${at}`).sort();
  mkdirSync(b.path("many"));
  for (const name of names) linkSync(b.path("config"), b.path("many", name));
  const listed = [];
  for (let after = ""; after !== null;) {
    const page = await a.call("GET", url("files", { path: "many", after }));
    listed.push(...page.entries.map(({ name }) => name));
    after = page.nextAfter;
  }
  t.equal(listed.join(), names.join());
  for (const [pattern, expression] of [
    ["f499?", /^f499.$/],
    ["*999", /999$/],
    ["f1*7", /^f1.*7$/],
    ["*0", /0$/],
  ]) {
    const expected = names.filter((name) => expression.test(name)).map((name) => `many/${name}`);
    t.equal((await expandWildcards(client, "b", `many/${pattern}`)).join(), expected.join(), pattern);
  }
});

t.test("a wildcard works on a release that does not know match", async (t) => {
  liar.lie = (stream, request) => {
    stream.end(request.includes("after=") ? listing(["c.log", "d"]) : listing(["a.log", "b"], "b"));
  };
  t.strictSame(await expandWildcards(client, "liar", "*.log"), ["./a.log", "./c.log"]);
  t.notMatch(liar.heard, /match=/);
});

t.test("a peer's listing cannot plant a file", async (t) => {
  for (const [name, pattern] of [
    ["", "*"],
    [".", ".*"],
    ["..", ".*"],
    ["x/.ssh", "**"],
    ["x\\.ssh", "*"],
    ["x\0", "*"],
  ]) {
    liar.lie = (stream) => stream.end(listing([name]));
    const { code } = await expandWildcards(client, "liar", pattern).catch((error) => error);
    t.equal(code, "invalid_argument", JSON.stringify(name));
  }
  liar.lie = (stream) => stream.end(listing([".bashrc", "~", "a"]));
  t.strictSame(await expandWildcards(client, "liar", "*"), ["./~", "./a"]);
  liar.lie = (stream) => stream.end(listing([], "a"));
  t.equal((await expandWildcards(client, "liar", "*").catch((error) => error)).code, "bad_reply", "an endless one");
});

t.test("a peer's reply is never a web page", async (t) => {
  for (const [sent, passed] of [
    ["text/html", "application/octet-stream"],
    ["image/svg+xml", "application/octet-stream"],
    ["application/json, text/html", "application/octet-stream"],
    ["application/json; charset=utf-8", "application/json; charset=utf-8"],
  ]) {
    liar.lie = (stream) => stream.end(`HTTP/1.1 200 OK\r\nContent-Type: ${sent}\r\nContent-Length: 2\r\n\r\n{}`);
    const { headers } = await a.api("GET", "/v1/machines/liar/files/content?path=x");
    t.strictSame([headers["content-type"], headers["x-content-type-options"]], [passed, "nosniff"], sent);
  }
  for (const path of ["/v1/health", "/v1/nothing", "/v1/%"])
    t.equal((await a.api("GET", path)).headers["x-content-type-options"], "nosniff", path);
});

t.test("paths that Windows would take for others", async (t) => {
  const home = "C:\\Users\\me\\";
  const refused = [".mesh.\\identity.key", ".mesh \\x", ".mesh::$INDEX_ALLOCATION\\x", "a:stream", "NUL", "com1.txt"];
  for (const path of [...refused.map((rest) => home + rest), "\\\\.\\PhysicalDrive0", "\\\\?\\GLOBALROOT\\Device\\x"])
    t.ok(windowsPathProblem(path), path);
  for (const path of ["C:\\", `${home}.config\\a.b c`, `${home}console`, "\\\\server\\share\\x"])
    t.equal(windowsPathProblem(path), undefined, path);
  t.strictSame(["\\\\?\\C:\\x", "//./c:/x", "\\\\?\\UNC\\s\\x"].map(withoutNamespace), ["C:\\x", "c:/x", "\\\\s\\x"]);
});

t.test("tables of mounts", async (t) => {
  t.strictSame(linuxMounts("/dev/a / ext4 rw 0 0\nnas:/x /mnt/my\\040share nfs rw 0 0\n"), ["/", "/mnt/my share"]);
  const mac = "/dev/d on /System/Volumes/Data (apfs)\nnas:/x on /System/Volumes/Data/mnt/a (b) (nfs, nodev)\n";
  t.strictSame(macMounts(mac), ["/System/Volumes/Data", "/mnt/a (b)"]);
});
