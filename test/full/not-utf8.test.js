import { existsSync } from "node:fs";
import t from "tap";
import { Machine } from "../support/machine.js";
import { startBridge } from "../support/mcp.js";
import { needsLinux } from "../support/needs.js";
import { memoryOf } from "../support/wait.js";

const box = await new Machine(t, "box").up();
const { tool } = await startBridge(t, box);
const EXEC = "/v1/machines/local/exec";

t.test("16 MiB of NULs come back whole, without being held as JSON", needsLinux, async (t) => {
  const size = 16 * 1024 * 1024;
  const before = memoryOf(box.daemon.pid, "VmHWM");
  const { stdout } = await box.exec("local", `head -c ${size} /dev/zero`, { maxOutputBytes: size });
  t.ok(stdout === "\0".repeat(size));
  const growth = memoryOf(box.daemon.pid, "VmHWM") - before;
  t.ok(growth < 200, `the daemon's peak grew by ${growth} MiB`);

  const text = `a${"🚀".repeat(200_000)}`;
  box.write("rockets", text);
  t.ok((await box.json("exec", "--json", "local", "cat rockets #")).stdout === text, "no character is split");
});

t.test("an argument that is not UTF-8 is refused, and a real U+FFFD is kept", needsLinux, async (t) => {
  box.write("file", "");
  for (const line of [
    String.raw`mesh exec local touch ran $'a\xf1o'`,
    String.raw`mesh exec --env $'V=a\xf1o' local touch ran`,
    String.raw`mesh job start local touch ran $'a\xf1o'`,
    String.raw`mesh cp file local:$'a\xf1o'`,
    String.raw`mkdir $'a\xf1o' && cd $'a\xf1o' && mesh cp local:file .`,
  ]) {
    const { code, stderr } = await box.sh(line);
    t.not(code, 0, line);
    t.match(stderr, /is not valid UTF-8: .*a\\xF1o/);
  }
  t.notOk(existsSync(box.path("ran")) || existsSync(box.path("a\ufffdo")));
  t.equal((await box.sh(String.raw`cd $'a\xf1o' && mesh exec local echo a$'\xef\xbf\xbd'o`)).stdout, "a\ufffdo\n");
});

t.test("a home folder that is not UTF-8 is refused, and no other is made", needsLinux, async (t) => {
  for (const setting of [String.raw`MESH_HOME= HOME=$PWD/$'h\xf1'`, String.raw`MESH_HOME=$PWD/$'h\xf1'/state`]) {
    t.match((await box.sh(`${setting} mesh up`)).stderr, /state folder's path is not valid UTF-8/);
  }
  t.notOk(existsSync(box.path("h\ufffd")));
});

t.test("text in a request that the system could not be given is refused", async (t) => {
  for (const body of [
    { command: "echo \udcf1" },
    { command: "true", cwd: "\ud83d" },
    { command: "true", env: { V: "\udcf1" } },
    { command: "true", env: { "\udcf1": "v" } },
    { command: "cat", stdin: "\udcf1" },
  ]) {
    t.equal((await box.error("POST", EXEC, body)).code, "invalid_argument");
  }
  const latin1 = Buffer.from('{"command":"echo a\xf1o"}', "latin1");
  const chunked = { headers: { "transfer-encoding": "chunked" } };
  t.match((await box.error("POST", EXEC, latin1, chunked)).message, /not valid UTF-8/);
  t.match((await box.error("PUT", "/v1/machines/local/files/content?path=a%F1o", "x")).message, /not valid UTF-8/);
});

t.test("output that was not UTF-8 is flagged", async (t) => {
  const run = (command, options) => tool("run_command", { machine_id: "local", command, ...options });
  const flags = ({ stdoutInvalidUtf8, stderrInvalidUtf8 }) => [stdoutInvalidUtf8, stderrInvalidUtf8];
  t.strictSame(flags(await run(String.raw`printf 'a\361o'; printf '\357\277\275' >&2`)), [true, undefined]);
  t.strictSame(flags(await run(String.raw`yes 日本 | head -n 9000; printf '\377' >&2`)), [undefined, true]);

  const job = await run(String.raw`printf 'é\251b'`, { timeout_sec: 60 });
  t.equal(job.stdoutInvalidUtf8, true);
  for (const [offset_bytes, content, invalidUtf8] of [
    [0, "é\ufffdb", true],
    [2, "\ufffdb", true],
    [3, "b", undefined],
  ]) {
    const page = await tool("job_logs", { machine_id: "local", job_id: job.jobId, offset_bytes });
    t.strictSame([page.content, page.invalidUtf8], [content, invalidUtf8]);
  }
});
