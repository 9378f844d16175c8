// Copies that are cut, stopped or changed on their way.
import { existsSync, readdirSync, statSync, utimesSync } from "node:fs";
import t from "tap";
import { exactly } from "../support/exactly.js";
import { must, startFleet } from "../support/machine.js";
import { startBridge } from "../support/mcp.js";
import { needs } from "../support/needs.js";
import { sitDown } from "../support/tmux.js";
import { until } from "../support/wait.js";

const partialsIn = (folder) =>
  readdirSync(folder, { recursive: true }).filter((name) => name.includes(".mesh-partial"));

t.test("interruptions", async (t) => {
  // Without lanes it is slow enough to interrupt.
  const { a, b } = await startFleet(t, ["a", "b"], { env: { MESH_LANE: "off" } });
  const size = 12_000_000;
  await must(a, `head -c ${size} /dev/urandom >data; touch -d 2020-01-01 data`);
  const isWhole = async (name) => (await a.sh(`cmp data ${b.path(name)}`)).code === 0;
  async function partway(name) {
    const child = a.start(["cp", "--json", "data", `b:${name}`]);
    await until("part of it", () => partialsIn(b.home).some((partial) => statSync(b.path(partial)).size > 4_000_000));
    t.notOk(existsSync(b.path(name)), "it has no name until it is whole");
    return child;
  }

  const cut = await partway("cut");
  await b.kill();
  await b.up();
  t.ok(JSON.parse((await cut.done).stdout).bytesSent < size + 3_000_000, "a cut link resumes by itself");
  t.ok(await isWhole("cut"));

  await must(a, "mkdir moved && echo 1 >first && cp data second");
  const move = a.start(["mv", "first", "second", `b:${a.path("moved")}`]);
  await until("the first to have moved", () => !existsSync(a.path("first")) && partialsIn(a.path("moved")).length > 0);
  await b.kill();
  await b.up();
  t.match(await move.done, { code: 0 }, "a move that resumes does not miss what it has already moved");
  t.strictSame([readdirSync(a.path("moved")), existsSync(a.path("second"))], [["first", "second"], false]);

  await must(a, "mkdir folder && cp data folder/");
  const tree = a.start(["cp", "-r", "folder", "b:backup"]);
  await until("part of the tree", () => partialsIn(b.path("backup")).length > 0);
  tree.kill("SIGINT");
  await a.ok("cp", "-r", "folder", "b:backup");
  t.strictSame(readdirSync(b.path("backup")), ["data"], "a tree under a new name is resumed, not nested");

  (await partway("stopped")).kill("SIGINT");
  t.ok((await a.json("cp", "data", "b:stopped")).bytesSent < size - 3_000_000, "running it again sends only the rest");
  t.ok(await isWhole("stopped"));

  (await partway("changed")).kill("SIGINT");
  await must(a, "echo different | dd of=data conv=notrunc status=none; touch -d 2020-01-01 data");
  await a.ok("cp", "data", "b:changed");
  t.ok(await isWhole("changed"), "a change that kept the size and the time is noticed");

  const racing = await partway("racing");
  await must(a, "echo more >>data");
  t.match(JSON.parse((await racing.done).stdout), { status: "failed", error: { code: exactly("file_changed") } });
  t.strictSame(partialsIn(b.home), []);

  (await partway("stale")).kill("SIGINT");
  await b.ok("down");
  utimesSync(b.path(partialsIn(b.home)[0]), 1, 1);
  await b.up();
  await until("a stale partial file to be cleaned up", () => partialsIn(b.home).length === 0);

  await t.test("a terminal gets a progress bar", needs("tmux"), async (t) => {
    const seat = await sitDown(t, a);
    await seat.enter("mesh cp data b:watched");
    t.ok(await seat.shows(/\[#+ +\] \d+% .* \d+\.\d [KM]iB\/s +\d+ seconds? left/));
    await seat.shows(/Copied 1 file/);
  });

  const { client, tool, failure } = await startBridge(t, a);
  const input = { source_machine_id: "local", source_path: "data", dest_machine_id: "b", dest_dir: "~" };
  const reports = [];
  const result = await client.callTool(
    { name: "file_transfer", arguments: input },
    { onprogress: (report) => reports.push(report) },
  );
  t.match(result.structuredContent, { status: "done", files: 1 });
  t.match(reports.at(-1), { progress: Number, total: size + 5 });
  t.match(await tool("file_transfer_status", { transfer_id: result.structuredContent.transferId }), { status: "done" });
  a.write("data", "newer");
  t.match(await failure("file_transfer", input), /^ERROR file_exists: On b/);
  t.match(await failure("file_transfer", { ...input, dest_dir: "missing" }), /^ERROR file_not_found/);
  await tool("file_transfer", { ...input, overwrite: true, move: true });
  t.strictSame([b.read("data"), existsSync(a.path("data"))], ["newer", false]);
});
