import { once } from "node:events";
import t from "tap";
import { configure } from "../support/agents.js";
import { startFleet } from "../support/machine.js";
import { GENERATIONS, startBridge } from "../support/mcp.js";
import { until } from "../support/wait.js";

const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"], { inProcess: true });
configure(atlas);
const machine_id = "atlas";

/** Each argument, with its default after `=` and its bounds in brackets. */
const ARGUMENTS = {
  agent_capabilities: "provider fields probe=true refresh=false",
  agent_session_list: "provider state tags[..20] include_orphaned limit=20[1..100] fields",
  agent_session_get: "session_id fields",
  agent_session_open:
    "provider workspace mode=host native_tools=none model resume_session resume_provider_session fork name tags[..20] store_thinking idle_timeout_secs=1800[60..] allow_unverified",
  agent_session_close: "session_ids[..100] all detach purge",
  agent_message_send: "session_id text steer await_ms=0[0..5000] timeout_ms=900000[1..3600000]",
  agent_turn_cancel: "session_id turn_id",
  agent_session_read: "session_id since[0..] before[0..] limit=50[1..200] kinds turn_id await_ms[0..]",
  agent_session_watch: "session_id on=end off",
};

function describe([name, { default: usual, minimum = "", maxItems = "", maximum = maxItems }]) {
  const bounds = `[${minimum}..${maximum === Number.MAX_SAFE_INTEGER ? "" : maximum}]`;
  return `${name}${usual === undefined ? "" : `=${usual}`}${bounds === "[..]" ? "" : bounds}`;
}

for (const generation of Object.keys(GENERATIONS)) {
  t.test(`a ${generation} client hands a task to a helper`, async (t) => {
    // One of them through a confined bridge, which must let all of this pass.
    const flags = ["--tools", "agents", ...(generation === "v1" ? ["--machines", "atlas"] : [])];
    const { client, tool, failure } = await startBridge(t, laptop, { generation, flags });
    const notices = [];
    client.fallbackNotificationHandler = async ({ params }) => void notices.push(params.data);
    const { tools } = await client.listTools();
    t.strictSame(
      Object.fromEntries(
        tools.map(({ name, inputSchema }) => [name, Object.entries(inputSchema.properties).map(describe).sort()]),
      ),
      Object.fromEntries(
        Object.entries(ARGUMENTS).map(([name, rest]) => [name, `machine_id ${rest}`.split(" ").sort()]),
      ),
    );
    t.match((await client.getPrompt({ name: "agent_manual" })).messages[0].content.text, /4 of yours[^]*What is kept/);
    t.match(await tool("agent_capabilities", { machine_id, provider: "fake", fields: ["providers"] }), {
      providers: [{ version: "1.2.3" }],
      limits: undefined,
    });
    t.match(
      await failure("agent_session_open", { machine_id, provider: "fake", workspace: "/" }),
      /^ERROR workspace_denied: .*\nSuggestion: /,
    );

    const choices = { native_tools: "all", tags: ["x", generation], store_thinking: true, idle_timeout_secs: 60 };
    const { sessionId } = await tool("agent_session_open", {
      machine_id,
      provider: "fake",
      workspace: "work",
      ...choices,
    });
    const call = (name, input) => tool(name, { machine_id, session_id: sessionId, ...input });
    t.strictSame((await call("agent_session_watch")).watching, ["end"]);
    t.strictSame((await call("agent_session_watch", { on: ["tool", "end", "stats"], off: ["stats"] })).watching, [
      "tool",
      "end",
    ]);
    t.match(await call("agent_message_send", { text: "tool", await_ms: 5000 }), { turn: { status: "completed" } });
    await until("the notifications", () => notices.length === 3);
    t.match(notices, [{ event: { kind: "tool" } }, { event: { kind: "tool" } }, { sessionId, event: { kind: "end" } }]);
    t.match(await call("agent_session_watch", { off: true }), { watching: { length: 0 }, recent: { length: 3 } });
    t.strictSame((await call("agent_session_watch", { off: ["tool"] })).watching, [], "dropping a kind starts nothing");

    const { turn } = await call("agent_message_send", { text: "wait" });
    t.match((await call("agent_session_read", { since: turn.since, kinds: ["message"], await_ms: 60_000 })).events, [
      { text: "waiting" },
    ]);
    t.match(
      await failure("agent_message_send", { machine_id, session_id: sessionId, text: "x" }),
      /^ERROR turn_in_progress/,
    );
    t.match(await call("agent_turn_cancel", { turn_id: turn.turnId }), {
      turn: { status: "cancelled", text: "waiting" },
    });
    t.match(await call("agent_session_get", { fields: ["toolCalls"] }), {
      toolCalls: [{ name: "Write", outcome: "completed" }],
      state: undefined,
    });
    t.equal(notices.length, 3, "a watch that is off says nothing");

    await tool("agent_session_close", { machine_id, session_ids: [sessionId], detach: true });
    t.match(
      (await tool("agent_session_list", { machine_id, tags: ["x", generation], include_orphaned: true })).sessions,
      [{ sessionId, orphaned: true }],
    );
    t.match(await tool("agent_session_open", { machine_id, resume_session: sessionId }), {
      orphaned: false,
      nativeTools: "all",
      storeThinking: true,
      idleTimeoutSecs: 60,
    });
    await call("agent_session_watch");
    // A client closes the bridge's input, and sends a signal only if that does not end it.
    const bridge = client.transport._process;
    const exited = once(bridge, "exit");
    bridge.stdin.end();
    t.strictSame(await exited, [0, null], "a watch does not keep the bridge from exiting");
  });
}
