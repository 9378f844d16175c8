// A small coding agent on the ACP SDK. The first word of a prompt says what it does; flags take abilities away.
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { appendFileSync, existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { Readable, Writable } from "node:stream";
import * as acp from "@agentclientprotocol/sdk/unstable";

const has = (flag) => process.argv.includes(`--${flag}`);
const MODELS = ["small", "large"];
const folder = join(homedir(), "agent-sessions");
mkdirSync(folder, { recursive: true });
appendFileSync(join(homedir(), "agent-starts"), `${process.pid}\n`);

let model = MODELS[0];
let turn;

const history = (id) => readFileSync(join(folder, id), "utf8");
const choices = () => ({
  configOptions: [
    {
      id: "model",
      name: "Model",
      category: "model",
      type: "select",
      currentValue: model,
      options: MODELS.map((value) => ({ value, name: value })),
    },
  ],
});
const never = () => new Promise(() => setInterval(() => {}, 1000));

function create(text) {
  if (has("signed-out")) throw acp.RequestError.authRequired();
  const sessionId = randomUUID();
  writeFileSync(join(folder, sessionId), text);
  return { sessionId, ...choices() };
}

function resume({ params }) {
  if (!existsSync(join(folder, params.sessionId))) throw acp.RequestError.resourceNotFound(params.sessionId);
  return choices();
}

/** One child in its group, and one that has left it. */
function leaveChildren() {
  for (const detached of [false, true]) spawn("sleep", ["300"], { detached, stdio: "inherit" });
}

async function pour(stream, text) {
  for (;;) if (!stream.write(text)) await once(stream, "drain");
}

async function prompt({ params: { sessionId, prompt }, client }) {
  const [{ text }] = prompt;
  const [order, argument] = text.split(" ");
  const update = (update) => client.notify("session/update", { sessionId, update });
  const say = (text, sessionUpdate = "agent_message_chunk") =>
    update({ sessionUpdate, content: { type: "text", text } });
  const earlier = history(sessionId);
  appendFileSync(join(folder, sessionId), `${text.slice(0, 50)};`);
  const told = new Promise((resolve) => (turn = resolve));

  const orders = {
    recall: () => say(`${model} in ${process.cwd()} recalls ${earlier}`),
    async twice() {
      for (const messageId of ["a", "a", "b"])
        await update({ sessionUpdate: "agent_message_chunk", messageId, content: { type: "text", text: messageId } });
    },
    repeat: () => say("é".repeat(Number(argument))),
    env: () => say(process.env[argument] ?? "unset"),
    think: async () => (await say("private musing", "agent_thought_chunk"), say("thought")),
    async tool() {
      const toolCall = { toolCallId: randomUUID(), name: "Write", title: "Write notes.txt", kind: "edit" };
      await update({ sessionUpdate: "tool_call", ...toolCall });
      const options = ["allow_always", "allow_once", "reject_always", "reject_once"].map((kind) => ({
        kind,
        name: kind,
        optionId: kind,
      }));
      const { outcome } =
        argument === "unasked"
          ? { outcome: { optionId: "allow_once" } }
          : await client.request("session/request_permission", { sessionId, toolCall, options });
      const status = outcome.optionId === "allow_once" ? "completed" : "failed";
      const content = [{ type: "content", content: { type: "text", text: "TOOL OUTPUT" } }];
      await update({
        sessionUpdate: "tool_call_update",
        toolCallId: toolCall.toolCallId,
        status,
        content,
        rawOutput: "TOOL OUTPUT",
      });
      await say(outcome.optionId);
    },
    async wait() {
      await update({ sessionUpdate: "tool_call", toolCallId: "slow", title: "Slow" });
      await say("waiting");
      const steered = await told;
      return steered === undefined ? (argument ?? "cancelled") : say(`steered: ${steered}`);
    },
    async hang() {
      process.on("SIGTERM", () => {});
      leaveChildren();
      await say("hanging");
      await never();
    },
    async crash() {
      leaveChildren();
      await say("last words");
      process.stderr.write("out of cheese\n", () => process.exit(3));
      await never();
    },
    junk: () => (leaveChildren(), process.stdout.write(`${text.slice(5)}\n`), never()),
    flood: () => {
      const line = (update) =>
        `${JSON.stringify({ jsonrpc: "2.0", method: "session/update", params: { sessionId, update } })}\n`;
      const floods = {
        text: line({ sessionUpdate: "agent_message_chunk", content: { type: "text", text: "x".repeat(50_000) } }),
        notices: '{"jsonrpc":"2.0","method":"_noise"}\n'.repeat(1000),
        blanks: "\n".repeat(1000),
      };
      return pour(argument === "stderr" ? process.stderr : process.stdout, floods[argument] ?? "x".repeat(2 ** 20));
    },
    refuse: () => "refusal",
    error() {
      throw new acp.RequestError(-32603, "the model is overloaded");
    },
  };
  const echo = async () => {
    for (const word of `You said: ${text}`.split(/(?<= )/)) await say(word);
  };
  const stopReason = await (Object.hasOwn(orders, order) ? orders[order] : echo)();
  await update({ sessionUpdate: "usage_update", used: history(sessionId).length, size: 1000 });
  return { stopReason: stopReason ?? "end_turn", usage: { inputTokens: 10, outputTokens: 5, totalTokens: 15 } };
}

if (has("banner")) console.log("A new release is available!");
if (has("mute")) await never();
if (has("broken")) process.stderr.write("cannot find its settings\n", () => process.exit(1));
else {
  acp
    .agent({ name: "test-agent" })
    .onRequest("initialize", () => ({
      protocolVersion: acp.PROTOCOL_VERSION,
      agentInfo: { name: "test-agent", version: "1.2.3" },
      agentCapabilities: has("plain") ? { loadSession: true } : { sessionCapabilities: { resume: {}, fork: {} } },
      _meta: { steering: { supported: !has("plain") } },
    }))
    .onRequest("session/new", () => create(""))
    .onRequest("session/fork", ({ params }) => create(history(params.sessionId)))
    .onRequest("session/resume", resume)
    .onRequest("session/load", async ({ params: { sessionId }, client }) => {
      const update = { sessionUpdate: "agent_message_chunk", content: { type: "text", text: "REPLAYED" } };
      await client.notify("session/update", { sessionId, update });
      return resume({ params: { sessionId } });
    })
    .onRequest("session/set_config_option", ({ params: { value } }) => {
      if (!MODELS.includes(value)) throw acp.RequestError.invalidParams(undefined, "no such model");
      model = value;
      return choices();
    })
    .onRequest("session/prompt", prompt)
    .onRequest(
      "_session/steering",
      (params) => params,
      ({ params: { prompt } }) =>
        prompt[0].text === "no" ? { outcome: "failed" } : (setImmediate(turn, prompt[0].text), { outcome: "injected" }),
    )
    .onNotification("session/cancel", () => turn?.())
    .connect(acp.ndJsonStream(Writable.toWeb(process.stdout), Readable.toWeb(process.stdin)));
}
