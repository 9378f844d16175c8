import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import t from "tap";
import { buildProgram } from "../dist/cli/program.js";
import { ERRORS } from "../dist/daemon/base/errors.js";
import { OPERATIONS } from "../dist/daemon/operations.js";
import { openApiDocument } from "../dist/daemon/rpc/openapi.js";
import { fillRegions, GENERATED_PAGES } from "../scripts/docs.mjs";
import { Machine } from "./support/machine.js";
import { startBridge } from "./support/mcp.js";

const root = fileURLToPath(new URL("..", import.meta.url));
const files = [
  "README.md",
  "mcp-bridge/skill/SKILL.md",
  "test/fixtures/README.md",
  ...readdirSync(join(root, "docs"))
    .filter((name) => name.endsWith(".md"))
    .map((name) => `docs/${name}`),
];
const read = (file) => readFileSync(join(root, file), "utf8");
const { client } = await startBridge(t, new Machine(t, "box"));
const { tools } = await client.listTools();
const { prompts } = await client.listPrompts();
const { scripts } = JSON.parse(read("package.json"));
const program = await buildProgram();

const words = new Set([
  ...Object.keys(ERRORS),
  ...prompts.map(({ name }) => name),
  ...tools.flatMap(({ name, inputSchema }) => [name, ...Object.keys(inputSchema.properties ?? {})]),
  ...JSON.stringify(openApiDocument(OPERATIONS)).match(/(?<=")[a-z]+(_[a-z]+)+(?=")/g),
  // Names that belong to other programs.
  ...["node_modules", "mcp_servers", "tool_timeout_sec"],
  ...["proxy_http_version", "proxy_set_header", "http_upgrade"],
]);
const SNAKE_CASE = /(?<![\w./-])[a-z]+(?:_[a-z]+)+(?![\w./-])/g;

const SOURCE_PATH = /(?<![\w./~-])(?:certs|daemon|cli|[a-z]+-bridge|scripts|test|docs|dist|\.ci)\/[\w./-]*/g;

/** The paths in a text that are not in the repository. A folder in capitals, such as NAME, stands for any. */
function missingPaths(text) {
  const paths = (text.match(SOURCE_PATH) ?? []).map((path) => path.replace(/\/[A-Z]+(\/.*)?$|\.$/, ""));
  return paths.filter((path) => !existsSync(join(root, path)));
}

/** Whether a link's file exists, and has the heading that the link names. */
function leadsSomewhere(file, link) {
  const [target, anchor] = link.split("#");
  const path = target ? join(dirname(file), target) : file;
  if (!existsSync(join(root, path))) return false;
  if (!anchor) return true;
  const headings = read(path).match(/(?<=^#+ ).*/gm);
  return headings.some(
    (heading) =>
      heading
        .toLowerCase()
        .replace(/[^\w -]/g, "")
        .replaceAll(" ", "-") === anchor,
  );
}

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
    // A TypeScript block is an example of code that is not in the product.
    const text = read(file).replace(/```ts\n[^]*?```/g, "");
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
    const links = [...text.matchAll(/\]\(([^):]+)\)/g)].map(([, link]) => link);
    t.strictSame(
      links.filter((link) => !leadsSomewhere(file, link)),
      [],
      "links",
    );
    t.strictSame(missingPaths(text), [], "source paths");
    t.strictSame(
      (text.match(/(?<=npm run )[\w:]+/g) ?? []).filter((name) => !(name in scripts)),
      [],
      "npm scripts",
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
  t.strictSame(missingPaths("`daemon/api/`, daemon/daemon.ts. `daemon/features/NAME/api.ts` cli/gone.ts"), [
    "daemon/api/",
    "cli/gone.ts",
  ]);
  t.notOk(leadsSomewhere("README.md", "docs/rest.md#no-such-heading"));
  t.match(fillRegions("<!-- generated: errors -->\n<!-- end -->", tools), "| 401 | `unauthorized` |");
});

t.test("the generated tables are current", async (t) => {
  for (const page of GENERATED_PAGES) t.equal(read(page), fillRegions(read(page), tools), `${page}; run: npm run docs`);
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
