// Fills the manual's reference tables from the declarations: `npm run docs`. test/docs.test.js fails while one is stale.
import { readFileSync, writeFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { ERRORS } from "../dist/daemon/base/errors.js";
import { OPERATIONS } from "../dist/daemon/operations.js";
import { clientRoute, isMachineOperation } from "../dist/daemon/rpc/operation.js";

export const GENERATED_PAGES = ["docs/mcp.md", "docs/rest.md", "docs/routes.md"];

const REGION = /(<!-- generated: ([\w-]+) -->\n)[^]*?(<!-- end -->)/g;

const code = (text) => (text === undefined ? "" : `\`${text}\``);
const pathOf = ({ route }) => route.split(" ")[1];
const byPath = (operations) => operations.toSorted((a, b) => pathOf(a).localeCompare(pathOf(b), "en"));

function table(head, rows) {
  const line = (cells) => `| ${cells.map((cell) => String(cell).replaceAll("|", "\\|")).join(" | ")} |\n`;
  return `${line(head)}|${"---|".repeat(head.length)}\n${rows.map(line).join("")}`;
}

function ownerRoutes() {
  const operations = byPath(OPERATIONS.filter(({ needs }) => needs === "owner"));
  return table(
    ["Route", "Does", "Audit action"],
    operations.map(({ route, summary, audit }) => [code(route), summary, code(audit)]),
  );
}

function gateRoutes(belongs) {
  return table(
    ["Route", "Does", "Needs", "Audit action"],
    byPath(OPERATIONS.filter(belongs)).map(({ route, summary, needs, audit }) => [
      code(route.replace(" /v1/", " …/")),
      summary,
      needs === "files" ? "`files.read` or `files.write`" : code(needs),
      code(audit),
    ]),
  );
}

function frames() {
  const streams = byPath(OPERATIONS.filter(({ stream }) => Array.isArray(stream)));
  const sections = streams.map((operation) => {
    const rows = operation.stream.map(({ type, from, summary }) => [type, from, summary]);
    return `### ${code(clientRoute(operation) ?? operation.route)}\n\n${table(["Type", "From", "Meaning"], rows)}`;
  });
  return sections.join("\n");
}

function errors() {
  const entries = Object.entries(ERRORS);
  const statuses = [...new Set(entries.map(([, { status }]) => status))].sort((a, b) => a - b);
  const codesWith = (wanted) => entries.filter(([, { status }]) => status === wanted).map(([name]) => code(name));
  return table(
    ["Status", "Codes"],
    statuses.map((status) => [status, codesWith(status).join(", ")]),
  );
}

function effectOf({ readOnlyHint, destructiveHint }) {
  if (readOnlyHint) return "reads";
  return destructiveHint ? "destroys" : "adds";
}

function toolTable(tools) {
  const firstSentence = (text) => text.split(/\.(?: |$)/, 1)[0];
  return table(
    ["Tool", "Effect", "Does"],
    tools
      .toSorted((a, b) => a.name.localeCompare(b.name, "en"))
      .map(({ name, annotations, description }) => [code(name), effectOf(annotations), firstSentence(description)]),
  );
}

/** Returns the page with each marked region rewritten. `tools` is the bridge's answer to tools/list. */
export function fillRegions(page, tools) {
  const regions = {
    "owner-routes": ownerRoutes,
    "machine-routes": () => gateRoutes(isMachineOperation),
    "peer-routes": () => gateRoutes((operation) => clientRoute(operation) === undefined),
    frames,
    errors,
    tools: () => toolTable(tools),
  };
  return page.replace(REGION, (_whole, start, name, end) => {
    if (!Object.hasOwn(regions, name)) throw new Error(`There is no generated table called ${name}.`);
    return `${start}\n${regions[name]()}\n${end}`;
  });
}

/** Asks a real bridge, because the hand-written tools have no declaration. Listing them needs no daemon. */
async function listTools() {
  const client = new Client({ name: "docs", version: "1" });
  const args = ["dist/cli/mesh.cjs", "mcp", "serve"];
  await client.connect(new StdioClientTransport({ command: process.execPath, args }));
  const { tools } = await client.listTools();
  await client.close();
  return tools;
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  process.chdir(fileURLToPath(new URL("..", import.meta.url)));
  const tools = await listTools();
  for (const page of GENERATED_PAGES) writeFileSync(page, fillRegions(readFileSync(page, "utf8"), tools));
}
