import t from "tap";
import { findTerminal, terminalCandidates } from "../../dist/cli/terminal/names.js";
import { DaemonClient } from "../../dist/daemon/client/client.js";
import { exactly } from "../support/exactly.js";
import { IN_PROCESS } from "../support/in-process.js";
import { startFleet } from "../support/machine.js";
import { until } from "../support/wait.js";

const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"], IN_PROCESS);
const client = new DaemonClient(laptop.meshHome);
const open = (machine, name) => client.call("POST /v1/terminals", { name, command: "cat" }, { machine });
const find = (typed) => findTerminal(client, typed);

t.test("a name opens a shell, and then attaches to it", async (t) => {
  const first = laptop.start(["shell", "-s", "work", "--shell", "sh", "atlas"]);
  first.stdin.write("kept=7; echo $((40+2))\n");
  await until("the first shell", () => first.output().includes("42"));
  const second = await laptop.start(["shell", "-s", "work", "atlas"], { input: "exit $kept\n" }).done;
  t.equal(second.code, 7);
  t.equal((await first.done).code, 7);
});

t.test("a terminal is found by name, by machine and name, or by the start of its id", async (t) => {
  const race = await Promise.allSettled([open("atlas", "dev"), open("atlas", "dev")]);
  const { id } = race.find(({ value }) => value).value;
  t.match(race.find(({ reason }) => reason).reason, { code: exactly("name_taken"), details: { terminal: id } });
  for (const typed of ["dev", "ATLAS:dev", id.slice(0, 4), id.slice(13, 17)]) t.equal(await find(typed), id, typed);
  await t.rejects(find(id.slice(0, 2)), { code: exactly("not_found") });
  await t.rejects(find("local:dev"), { code: exactly("not_found") });
  t.strictSame(await terminalCandidates(client, ""), ["dev"]);

  const here = await open("local", "dev");
  await t.rejects(find("dev"), { message: /more than one terminal: .* on laptop, .* on atlas/ });
  t.strictSame(await terminalCandidates(client, ""), ["laptop:dev", "atlas:dev"]);
  await laptop.ok("terminal", "close", "atlas:dev");
  t.equal(await find("dev"), here.id);
});

t.test("a guest's name for its terminal is not the owner's", async (t) => {
  await atlas.call("POST", "/v1/leave", {});
  const { code } = await laptop.call("POST", "/v1/codes", {});
  const { machineId } = await atlas.call("POST", "/v1/trust", { code });
  const theirs = await atlas.call("POST", `/v1/machines/${machineId}/terminals`, { name: "dev", command: "cat" });
  t.equal(theirs.name, "dev");
  t.not(await find("local:dev"), theirs.id);
});
