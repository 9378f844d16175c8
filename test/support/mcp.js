import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { Client as ClientV1 } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as TransportV1 } from "@modelcontextprotocol/sdk/client/stdio.js";
import { CLI } from "./machine.js";

const INFO = { name: "test", version: "1" };

export const GENERATIONS = {
  v1: (server) => [new ClientV1(INFO), new TransportV1(server)],
  v2: (server) => [new Client(INFO, { versionNegotiation: { mode: "auto" } }), new StdioClientTransport(server)],
};

/** A real SDK client on a bridge that it started itself. */
export async function startBridge(t, machine, { generation = "v2", flags = [], words } = {}) {
  const server = words
    ? { command: words[0], args: words.slice(1) }
    : machine.launch(process.execPath, CLI, "mcp", "serve", ...flags);
  const [client, transport] = GENERATIONS[generation](server);
  await client.connect(transport);
  t.teardown(() => client.close());
  const raw = (name, input = {}) => client.callTool({ name, arguments: input });
  return {
    client,
    raw,
    async tool(name, input) {
      const result = await raw(name, input);
      if (result.isError) throw new Error(`${name}: ${result.content[0].text}`);
      return result.structuredContent;
    },
    async failure(name, input) {
      const result = await raw(name, input);
      if (!result.isError) throw new Error(`${name} succeeded: ${result.content[0].text}`);
      return result.content[0].text;
    },
  };
}
