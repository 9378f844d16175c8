import t from "tap";
import { Machine, startFleet } from "../support/machine.js";
import { GENERATIONS, startBridge } from "../support/mcp.js";
import { untilGone } from "../support/wait.js";

const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"]);

for (const generation of Object.keys(GENERATIONS)) {
  t.test(`a ${generation} client`, async (t) => {
    const { client, raw, tool, failure } = await startBridge(t, laptop, { generation });
    for (const { name, inputSchema, description, annotations } of (await client.listTools()).tools) {
      t.ok(
        inputSchema.additionalProperties === false && description.length < 2000 && "readOnlyHint" in annotations,
        name,
      );
    }
    t.match((await tool("machines_list")).machines, [{ name: "laptop", isLocal: true }, { name: "atlas" }]);

    const result = await raw("run_command", {
      machine_id: "atlas",
      command: "cat; echo $A >&2; exit 4",
      stdin: "in",
      env: { A: "a" },
    });
    t.match(result.structuredContent, {
      machineId: atlas.id,
      status: "exited",
      exitCode: 4,
      stdout: "in",
      stderr: "a\n",
    });
    t.strictSame(JSON.parse(result.content[0].text), result.structuredContent);

    const long = await tool("run_command", { machine_id: "atlas", command: "seq 100000" });
    t.ok(long.truncated && long.stdout.length <= 16_384 && long.stdout.length > 16_000);
    t.match(long.stdout, /^1\n2\n[^]*left out[^]*\n100000\n$/);

    t.match(
      await failure("run_command", { machine_id: "nobody", command: "true" }),
      /^ERROR machine_unknown: .*\nSuggestion: /,
    );
    t.match(await failure("run_command", { machine_id: "atlas", command: "true", timeout: 1 }), /timeout/);
  });
}

t.test("cancelling a call ends its command", async (t) => {
  const { client } = await startBridge(t, laptop);
  const controller = new AbortController();
  const input = { machine_id: "atlas", command: "echo $$ >pid; exec sleep 300" };
  const call = client.callTool({ name: "run_command", arguments: input }, { signal: controller.signal });
  const pid = await atlas.pidFrom("pid");
  controller.abort();
  await t.rejects(call);
  await untilGone(pid);
});

t.test("it starts with no daemon, and follows one that starts or restarts", async (t) => {
  const box = new Machine(t, "box");
  const { tool, failure } = await startBridge(t, box);
  t.match(await failure("machines_list"), /^ERROR daemon_not_running: .*\nSuggestion: .*mesh up/);
  await box.up();
  t.match(await tool("machines_list"), { machines: [{ name: "box" }] });
  await box.kill();
  t.match(await failure("machines_list"), /daemon_not_running/);
  await box.up();
  t.match(await tool("run_command", { machine_id: "local", command: "echo back" }), { stdout: "back\n" });
});

t.test("a connection code adds a friend's machine", async (t) => {
  const friend = await new Machine(t, "friend").up();
  const { tool, failure } = await startBridge(t, laptop);
  t.match(await failure("machine_trust_with_code", { code: await friend.ok("invite") }), /^ERROR code_wrong_kind/);
  t.match(await tool("machine_trust_with_code", { code: `“${await friend.ok("code")}”.` }), {
    ok: true,
    machineId: friend.id,
    name: "friend",
  });
  t.match(await tool("run_command", { machine_id: friend.id, command: "pwd" }), { stdout: friend.home });
});
