import type { Command } from "commander";
import { define } from "../arguments.js";

export function register(program: Command): void {
  const mcp = define(program, "mcp", "give AI agents these machines as tools", "mesh mcp serve");

  define(mcp, "serve", "run the MCP bridge on stdio", "mesh mcp serve").action(async () => {
    const { serveBridge } = await import("../../mcp-bridge/server.js");
    serveBridge();
  });
}
