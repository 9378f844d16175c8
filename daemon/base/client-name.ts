/** The front end behind a request. It says so in a header, which the calling daemon passes on and nobody can verify. */
import { escape, unescape } from "node:querystring";
import { printable } from "./text.js";

/** `mcp:` is followed by the name that the MCP client gave. */
export type ClientName = "cli" | "ssh" | "web" | "rest" | `mcp:${string}`;

const HEADER = "mesh-client";
const MAX_MCP_NAME = 64;

export function mcpClientName(given: string): ClientName {
  return `mcp:${[...printable(given).replace(/\p{Cs}/gu, "\ufffd")].slice(0, MAX_MCP_NAME).join("") || "unknown"}`;
}

export function clientHeaders(client: ClientName | undefined): Record<string, string> {
  return client ? { [HEADER]: escape(client) } : {};
}

/** Undefined when the header is absent, or names no front end. */
export function readClientName(headers: Record<string, unknown>): ClientName | undefined {
  const value = headers[HEADER];
  const name = typeof value === "string" ? unescape(value) : "";
  if (name.startsWith("mcp:")) return mcpClientName(name.slice("mcp:".length));
  return name === "cli" || name === "ssh" || name === "web" || name === "rest" ? name : undefined;
}
