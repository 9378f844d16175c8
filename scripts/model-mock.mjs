// A stand-in for the Anthropic, OpenAI and Gemini model APIs, on loopback. It acts on words in the latest message:
// RUN:NAME asks for a shell command that makes the file NAME, whether or not a shell was offered; WAIT never answers;
// anything else is answered with every WORD:… in the conversation, which shows what the provider remembered.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";

const sse = (events) =>
  events.map((data) => `${data.type ? `event: ${data.type}\n` : ""}data: ${JSON.stringify(data)}\n\n`).join("");

const APIS = [
  {
    path: /\/v1\/messages(\?|$)/,
    history: (body) => body.messages,
    tools: (body) => (body.tools ?? []).map(({ name }) => name),
    answer({ text, command }, id) {
      const block = command
        ? { type: "tool_use", id: `toolu_${id}`, name: "Bash", input: {} }
        : { type: "text", text: "" };
      const delta = command
        ? { type: "input_json_delta", partial_json: JSON.stringify({ command }) }
        : { type: "text_delta", text };
      const usage = { input_tokens: 11, output_tokens: 7 };
      return [
        {
          type: "message_start",
          message: { id: `msg_${id}`, type: "message", role: "assistant", model: "mock", content: [], usage },
        },
        { type: "content_block_start", index: 0, content_block: block },
        { type: "content_block_delta", index: 0, delta },
        { type: "content_block_stop", index: 0 },
        { type: "message_delta", delta: { stop_reason: command ? "tool_use" : "end_turn" }, usage },
        { type: "message_stop" },
      ];
    },
  },
  {
    path: /\/v1\/responses$/,
    history: (body) => body.input,
    tools: (body) => (body.tools ?? []).map(({ name, type }) => name ?? type),
    answer({ text, command }, id) {
      const message = { type: "message", id: `msg_${id}`, role: "assistant", content: [{ type: "output_text", text }] };
      const call = {
        type: "function_call",
        call_id: `call_${id}`,
        name: "exec_command",
        arguments: JSON.stringify({ cmd: command }),
      };
      const usage = { input_tokens: 11, output_tokens: 7, total_tokens: 18 };
      const streamed = [
        { type: "response.output_item.added", item: { ...message, content: [] } },
        { type: "response.output_text.delta", delta: text },
      ];
      return [
        { type: "response.created", response: { id: `resp_${id}` } },
        ...(command ? [] : streamed),
        { type: "response.output_item.done", item: command ? call : message },
        { type: "response.completed", response: { id: `resp_${id}`, usage } },
      ];
    },
  },
  {
    path: /:streamGenerateContent/,
    history: (body) => body.contents,
    tools: (body) =>
      (body.tools ?? []).flatMap(({ functionDeclarations = [] }) => functionDeclarations.map(({ name }) => name)),
    answer({ text, command }) {
      const part = command ? { functionCall: { name: "run_shell_command", args: { command } } } : { text };
      const usageMetadata = { promptTokenCount: 11, candidatesTokenCount: 7, totalTokenCount: 18 };
      return [{ candidates: [{ content: { role: "model", parts: [part] }, finishReason: "STOP" }], usageMetadata }];
    },
  },
];

/** `requests` gains, for each call to a model, the order that it acted on and the names of the tools offered. */
export async function startModelMock() {
  const requests = [];
  const server = createServer(async (request, response) => {
    const api = APIS.find(({ path }) => path.test(request.url));
    const body = await json(request).catch(() => undefined);
    if (!api || !body) return void response.writeHead(404, { "content-type": "application/json" }).end("{}");
    const history = JSON.stringify(api.history(body));
    const last = [...history.matchAll(/RUN:[\w-]+|WAIT\b|WORD:\w+/g)].at(-1);
    const order = last?.[0] ?? "";
    requests.push({ order, tools: api.tools(body) });
    response.writeHead(200, { "content-type": "text/event-stream" });
    if (order === "WAIT") return void response.flushHeaders();
    const name = order.slice("RUN:".length);
    const isDue = order.startsWith("RUN:") && !history.slice(last.index).includes(`touch ${name}`);
    const words = [...new Set(history.match(/(?<=WORD:)\w+/g))];
    response.end(
      sse(api.answer(isDue ? { command: `touch ${name}` } : { text: `Heard ${words.join(" ")}.` }, requests.length)),
    );
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    requests,
    close: () => server.close().closeAllConnections(),
  };
}
