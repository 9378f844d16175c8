import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import t from "tap";
import { buildProgram } from "../dist/cli/program.js";
import { ERRORS } from "../dist/daemon/base/errors.js";
import { OPERATIONS } from "../dist/daemon/operations.js";
import { openApiDocument } from "../dist/daemon/rpc/openapi.js";
import { Machine } from "./support/machine.js";
import { startBridge } from "./support/mcp.js";

const root = fileURLToPath(new URL("..", import.meta.url));
const files = [
  "README.md",
  "mcp-bridge/skill/SKILL.md",
  ...readdirSync(join(root, "docs")).map((name) => `docs/${name}`),
];
const read = (file) => readFileSync(join(root, file), "utf8");
const { client } = await startBridge(t, new Machine(t, "box"));
const [{ tools }, { prompts }] = [await client.listTools(), await client.listPrompts()];
const program = await buildProgram();

const words = new Set([
  ...Object.keys(ERRORS),
  ...prompts.map(({ name }) => name),
  ...tools.flatMap(({ name, inputSchema }) => [name, ...Object.keys(inputSchema.properties ?? {})]),
  ...JSON.stringify(openApiDocument(OPERATIONS)).match(/(?<=")[a-z]+(_[a-z]+)+(?=")/g),
  // Names that belong to other programs.
  ...["node_modules", "mcp_servers", "tool_timeout_sec"],
]);
const SNAKE_CASE = /(?<![\w./-])[a-z]+(?:_[a-z]+)+(?![\w./-])/g;

/** What is wrong with a `mesh …` line, if anything. */
function fault(line) {
  let command = program;
  let hasArguments = false;
  for (const word of line.replace(/\\\|/g, "|").split(/\s+/).slice(1)) {
    const [flag] = /^\[?-{1,2}[a-z][\w-]*/i.exec(word) ?? [];
    const name = flag?.replace("[", "");
    if (/^(\||&&|#|--$)/.test(word) || (hasArguments && ["exec", "start"].includes(command.name()))) break;
    if (
      name &&
      !["--help", "--version"].includes(name) &&
      !command.options.some(({ long, short }) => [long, short].includes(name))
    )
      return name;
    if (name || hasArguments) continue;
    const choices = word.split("|").map((choice) => command.commands.find((child) => child.name() === choice));
    if (choices.every(Boolean)) [command] = choices;
    else if (
      /^[a-z|]+$/.test(word) &&
      command.commands.length > 0 &&
      command.registeredArguments.length === 0 &&
      !line.includes("--")
    )
      return word;
    else hasArguments = true;
  }
  return undefined;
}

for (const file of files) {
  t.test(`${file} names only what exists`, async (t) => {
    const text = read(file);
    const code = [...text.matchAll(/```\w*\n([^]*?)```|`([^`]+)`/g)].flatMap(
      ([, block, span]) => block?.split("\n") ?? span.replace(/\s+/g, " "),
    );
    t.strictSame(
      code.flatMap((piece) => piece.match(SNAKE_CASE) ?? []).filter((word) => !words.has(word)),
      [],
      "tools, arguments and errors",
    );
    const lines = code.flatMap((piece) => piece.match(/(?<![\w./-])mesh [^'")]*/g) ?? []);
    t.strictSame(
      lines.flatMap((line) => (fault(line.trim()) ? `${fault(line.trim())} in ${line}` : [])),
      [],
      "commands and flags",
    );
    const links = [...text.matchAll(/\]\(([^)#:]+)[#)]/g)].map(([, target]) => target);
    t.strictSame(
      links.filter((target) => !existsSync(join(root, dirname(file), target))),
      [],
      "links",
    );
  });
}

t.test("the check itself catches a slip", async (t) => {
  t.strictSame(["mesh invte", "mesh job strat x", "mesh exec --nope atlas", "mesh exec atlas ls --nope"].map(fault), [
    "invte",
    "strat",
    "--nope",
    undefined,
  ]);
});

t.test("descriptions name only what exists, and the manual leaves nothing out", async (t) => {
  t.strictSame(
    tools.flatMap(({ description }) => description.match(SNAKE_CASE) ?? []).filter((word) => !words.has(word)),
    [],
  );
  t.strictSame(
    tools.map(({ name }) => name).filter((name) => !read("docs/mcp.md").includes(`\`${name}\``)),
    [],
  );
  const isListed = ([code, { status }]) => new RegExp(`^\\| ${status} .*\`${code}\``, "m").test(read("docs/rest.md"));
  t.strictSame(
    Object.entries(ERRORS).filter((entry) => !isListed(entry)),
    [],
  );
  t.strictSame(
    files.filter((file) => file.startsWith("docs/") && !read("README.md").includes(`(${file})`)),
    [],
  );
});
