import t from "tap";
import { Machine, startFleet } from "../support/machine.js";
import { GENERATIONS, startBridge } from "../support/mcp.js";
import { untilGone } from "../support/wait.js";

const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"], { inProcess: true });
const shared = await startBridge(t, laptop);

for (const generation of Object.keys(GENERATIONS)) {
  t.test(`a ${generation} client`, async (t) => {
    const { client, raw, tool, failure } = generation === "v2" ? shared : await startBridge(t, laptop, { generation });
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
    t.match((await atlas.call("GET", "/v1/audit?limit=1")).entries, [{ action: "exec", client: "mcp:test" }]);

    const long = await tool("run_command", { machine_id: "atlas", command: "seq 100000" });
    t.ok(long.truncated && long.stdout.length <= 16_384 && long.stdout.length > 16_000);
    t.match(long.stdout, /^1\n2\n[^]*left out[^]*\n100000\n$/);

    t.match(
      await failure("run_command", { machine_id: "nobody", command: "true" }),
      /^ERROR machine_unknown: .*\nSuggestion: /,
    );
    t.match(
      await failure("run_command", { machine_id: "atlas", command: "true", timeout: 1 }),
      /^ERROR invalid_argument: .*"timeout".*\nSuggestion: run_command takes: machine_id, .*timeout_sec/,
    );
    t.match(await failure("run_command", { machine: "atlas" }), /^ERROR invalid_argument: machine_id: .*; command: /);
  });
}

t.test("cancelling a call ends its command", async (t) => {
  const { client } = shared;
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

t.test("--tools picks families, and --machines confines every tool", async (t) => {
  const few = await startBridge(t, laptop, { flags: ["--tools", "commands,jobs"] });
  t.strictSame(
    [...new Set((await few.client.listTools()).tools.map(({ name }) => name.split("_")[0]))],
    ["run", "fleet", "job"],
  );
  t.match(await laptop.mesh("mcp", "serve", "--tools", "nothing"), { code: 1, stderr: /Choose from: machines/ });

  const { client, tool, failure } = await startBridge(t, laptop, { flags: ["--machines", "atlas"] });
  t.strictSame(
    (await tool("machines_list")).machines.map(({ name }) => name),
    ["atlas"],
  );
  t.match(await tool("run_command", { machine_id: atlas.id, command: "echo hi >f" }), { exitCode: 0 });
  const inside = { source_machine_id: "atlas", source_path: "f", dest_machine_id: "atlas", dest_dir: atlas.path("d") };
  atlas.write("d/other", "");
  t.match(await tool("file_transfer", inside), { status: "done" });
  const forward = await tool("port_forward", { machine_id: "atlas", port: 9, local_port: 0 });
  await tool("port_forward", { action: "close", forward_id: forward.forwardId ?? forward.id });
  t.match(await failure("port_forward", { machine_id: "atlas", port: 0, local_port: 9, reverse: true }), /confined/);

  const { id } = await laptop.call("POST", "/v1/machines/local/terminals");
  t.strictSame((await tool("terminal_list", { all: true })).sessions, []);
  const outside = {
    machine_id: "local",
    source_machine_id: "atlas",
    dest_machine_id: "laptop",
    session_id: id,
    job_id: "job-000000000000",
  };
  for (const { name, inputSchema } of (await client.listTools()).tools.filter(
    ({ name }) => !name.match(/^(machines|terminal)_list/),
  )) {
    const needed = [...(inputSchema.required ?? []), ...(name === "port_forward" ? ["machine_id", "port"] : [])];
    const input = Object.fromEntries(
      needed.map((key) => [key, outside[key] ?? (inputSchema.properties[key].type === "string" ? "x" : 9)]),
    );
    t.match(await failure(name, input), /^ERROR not_permitted: This bridge is confined to atlas/, name);
  }
});

t.test("a connection code adds a friend's machine", async (t) => {
  const friend = await new Machine(t, "friend", { inProcess: true }).up();
  const { tool, failure } = shared;
  t.match(await failure("machine_trust_with_code", { code: await friend.ok("invite") }), /^ERROR code_wrong_kind/);
  t.match(await tool("machine_trust_with_code", { code: `“${await friend.ok("code")}”.` }), {
    ok: true,
    machineId: friend.id,
    name: "friend",
  });
  t.match(await tool("run_command", { machine_id: friend.id, command: "pwd" }), { stdout: friend.home });
});
