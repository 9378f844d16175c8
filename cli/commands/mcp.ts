import type { Command } from "commander";
import { define, parseList } from "../arguments.js";

export function register(program: Command): void {
  const mcp = define(program, "mcp", "give AI agents these machines as tools", "mesh mcp serve");

  define(mcp, "serve", "run the MCP bridge on stdio", "mesh mcp serve --tools machines,commands,jobs --machines atlas")
    .option("--tools <families>", "only these: machines, commands, terminals, jobs, files, forward, screen", parseList)
    .option("--machines <names>", "confine the agent to these machines", parseList)
    .action(async (options: { tools?: string[]; machines?: string[] }) =>
      (await import("../../mcp-bridge/server.js")).serveBridge(options),
    );
}
