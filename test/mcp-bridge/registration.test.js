import {
  chmodSync,
  cpSync,
  existsSync,
  lstatSync,
  mkdirSync,
  readFileSync,
  realpathSync,
  statSync,
  symlinkSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { parse as parseToml } from "@decimalturn/toml-patch";
import t from "tap";
import { withEntry, withoutEntry } from "../../dist/mcp-bridge/registration/client-file.js";
import { knownClients } from "../../dist/mcp-bridge/registration/clients.js";
import { shellLine } from "../../dist/mcp-bridge/registration/entry.js";
import { replaceText } from "../../dist/mcp-bridge/registration/user-file.js";
import { CLI, Machine } from "../support/machine.js";
import { startBridge } from "../support/mcp.js";

const FILES = {
  "claude-code": [".claude.json", "mcpServers"],
  cursor: [".cursor/mcp.json", "mcpServers"],
  codex: [".codex/config.toml", "mcp_servers"],
  "claude-desktop": [".config/Claude/claude_desktop_config.json", "mcpServers"],
  vscode: [".config/Code/User/mcp.json", "servers"],
  gemini: [".gemini/settings.json", "mcpServers"],
};
const SKILL = ".agents/skills/mesh/SKILL.md";
const JSON_CLIENT = { file: "a.json", section: "s" };
const TOML_CLIENT = { file: "a.toml", section: "s" };
const BRIDGE = { command: "C:\\n", args: ["m", "mcp", "serve"] };
const ONE_LINE = '"mesh":{"command":"C:\\\\n","args":["m","mcp","serve","--view","text"]}';
const TABLE = '[s.mesh]\ncommand = "C:\\\\n"\nargs = ["m","mcp","serve","--view","text"]';

/** With no PATH, so that clients installed for real are not found. */
const newMachine = (t) => new Machine(t, "desk", { env: { PATH: "" } });
const actions = ({ changes }) => changes.map(({ id, action }) => `${id} ${action}`);

t.test("adds only the entry, and takes only that out", async (t) => {
  const block =
    '"mesh": {\n\t"command": "C:\\\\n",\n\t"args": [\n\t\t"m",\n\t\t"mcp",\n\t\t"serve",\n\t\t"--view",\n\t\t"text"\n\t]\n}';
  const indented = `\n${block}`.replaceAll("\n", "\r\n\t\t");
  for (const [client, before, after] of [
    [JSON_CLIENT, '{"s":{"a":1.0},"n":1e400}', `{"s":{"a":1.0,${ONE_LINE}},"n":1e400}`],
    [JSON_CLIENT, '{"s":{"x":1},"s":{"a":1,}}', `{"s":{"x":1},"s":{"a":1,${ONE_LINE},}}`],
    [
      JSON_CLIENT,
      '\ufeff{\r\n\t"s": {\r\n\t\t"a": [1,2] // x, y\r\n\t}\r\n}',
      `\ufeff{\r\n\t"s": {\r\n\t\t"a": [1,2], // x, y${indented}\r\n\t}\r\n}`,
    ],
    [JSON_CLIENT, '{\r\n\t"s": {}\r\n}', `{\r\n\t"s": {${indented}\r\n\t}\r\n}`],
    [TOML_CLIENT, "a = 1.0 # x\n[s.b]\n# end\n", `a = 1.0 # x\n[s.b]\n# end\n\n${TABLE}\n`],
    [TOML_CLIENT, "\ufeffa = 1\r\nb = nan", `\ufeffa = 1\r\nb = nan${`\n\n${TABLE}`.replaceAll("\n", "\r\n")}`],
    [
      TOML_CLIENT,
      "s = { a = 1 }\n",
      's = { a = 1, mesh = { command = "C:\\\\n", args = ["m","mcp","serve","--view","text"] } }\n',
    ],
  ]) {
    t.equal(withEntry(client, BRIDGE, before), after);
    t.equal(withEntry(client, BRIDGE, after), after);
    t.equal(withoutEntry(client, after), before);
  }
  t.equal(withoutEntry(TOML_CLIENT, `${TABLE}\n[s.mesh.env]\nA = "b"\n# z\n[z]\n`), "# z\n[z]\n");
  t.equal(withoutEntry(JSON_CLIENT, `{"s":{ // x\n${ONE_LINE},"a":1}}`), '{"s":{ // x\n"a":1}}');
});

t.test("an update keeps the user's fields, flags and comments", async (t) => {
  const json = (command, script) =>
    `{"s":{"mesh":{"command":"${command}", /* x */ "args":["${script}", "mcp","serve","--machines","a","--view=raw"],"env":{"A":"b"},"t":[{}]}}}`;
  t.equal(withEntry(JSON_CLIENT, BRIDGE, json("old", "o")), json("C:\\\\n", "m"));
  const toml = (command, script) =>
    `[s.mesh]\ncommand = "${command}" # x\nargs = ["${script}", "mcp", "serve", "--view", "raw", "--tools", "jobs"]\nt = 5  \r\n  \n# z\n[z]\n`;
  t.equal(withEntry(TOML_CLIENT, BRIDGE, toml("old", "o")), toml("C:\\\\n", "m"));

  const bridge = { command: "n", args: ["m", "mcp", "serve"], env: { MESH_HOME: "h" } };
  const args = 'args = ["m","mcp","serve","--view","text"]';
  for (const [before, after, removed] of [
    [
      '[s.mesh]\ncommand = "mesh"\n[s.mesh.env]\nA = "b" # x\n# z\n',
      `[s.mesh]\ncommand = "n"\n${args}\n[s.mesh.env]\nA = "b" # x\nMESH_HOME = "h"\n# z\n`,
      "# z\n",
    ],
    [
      's.mesh.command = "mesh"\n[z]\n',
      `s.mesh.command = "n"\ns.mesh.${args}\ns.mesh.env = { MESH_HOME = "h" }\n[z]\n`,
      "[z]\n",
    ],
    [
      's = { mesh = { t = "😀", command = "mesh", env = {} }, b = 1 }',
      `s = { mesh = { t = "😀", command = "n", env = {MESH_HOME = "h"}, ${args} }, b = 1 }`,
      "s = { b = 1 }",
    ],
  ]) {
    t.equal(withEntry(TOML_CLIENT, bridge, before), after);
    t.equal(withoutEntry(TOML_CLIENT, after), removed);
  }
});

t.test("refuses what it does not understand", async (t) => {
  const foreign = '{"s":{"mesh":{"url":"https://example.com"}}}';
  t.equal(withoutEntry(JSON_CLIENT, foreign), foreign);
  t.throws(() => withEntry(JSON_CLIENT, BRIDGE, foreign), /another server named "mesh"/);
  t.throws(() => withEntry(JSON_CLIENT, BRIDGE, '{\n"s": []}'), /"s" at line 2 must be an object/);
  t.throws(() => withEntry(JSON_CLIENT, BRIDGE, "\n[]"), /line 2 must start an object/);
  t.throws(() => withEntry(TOML_CLIENT, BRIDGE, "a = 1\na = 2"), /TOML at line 2/);

  const machine = newMachine(t);
  t.equal(await replaceText(machine.write("f", "newer"), "older", "ours"), false);
  t.equal(machine.read("f"), "newer");
  t.match(await machine.mesh("mcp", "install"), { code: 1, stderr: /No agent client.*\n.*--client/ });
  t.match(await machine.mesh("mcp", "print", "--client", "vim"), { code: 1, stderr: /Choose from claude-code/ });
});

t.test("knows the files on macOS and Windows", async (t) => {
  const files = (platform, home, env = {}, packages = []) =>
    knownClients({ platform, home, env, list: () => packages }).map(({ file }) => file);
  t.strictSame(files("darwin", "/Users/a", { CLAUDE_CONFIG_DIR: "/c", CODEX_HOME: "~/x", GEMINI_CLI_HOME: "/g" }), [
    "/c/.claude.json",
    "/Users/a/.cursor/mcp.json",
    "/Users/a/x/config.toml",
    "/Users/a/Library/Application Support/Claude/claude_desktop_config.json",
    "/Users/a/Library/Application Support/Code/User/mcp.json",
    "/g/.gemini/settings.json",
  ]);
  t.strictSame(files("win32", "C:\\U", { APPDATA: "D:\\R" }), [
    "C:\\U\\.claude.json",
    "C:\\U\\.cursor\\mcp.json",
    "C:\\U\\.codex\\config.toml",
    "D:\\R\\Claude\\claude_desktop_config.json",
    "D:\\R\\Code\\User\\mcp.json",
    "C:\\U\\.gemini\\settings.json",
  ]);
  t.equal(
    files("win32", "C:\\U", {}, ["Other", "Claude_1"])[3],
    "C:\\U\\AppData\\Local\\Packages\\Claude_1\\LocalCache\\Roaming\\Claude\\claude_desktop_config.json",
  );
  t.equal(shellLine({ command: "C:\\P F\\node.exe", args: ["it's"] }, "win32"), "& 'C:\\P F\\node.exe' 'it''s'");
  t.equal(shellLine({ command: "/n", args: ["it's"] }, "darwin"), "/n 'it'\\''s'");
});

t.test("every entry starts the bridge, from a folder with spaces and with no environment", async (t) => {
  const machine = await newMachine(t).up();
  const [root, copy] = [join(CLI, "../../.."), machine.path("my apps")];
  for (const name of ["dist", "package.json", "mcp-bridge/skill"]) {
    cpSync(join(root, name), join(copy, name), { recursive: true });
  }
  symlinkSync(join(root, "node_modules"), join(copy, "node_modules"));
  for (const [file] of Object.values(FILES)) machine.write(file, "");
  const script = join(copy, "dist/cli/mesh.cjs");
  t.match(await machine.spawn([process.execPath, script, "mcp", "install"]).done, { code: 0 });

  const [node, stable] = ["node", "current/dist/cli/mesh.cjs"].map((name) => join(machine.meshHome, "app", name));
  t.equal(realpathSync(stable), script);
  for (const [file, section] of Object.values(FILES)) {
    const { command, args, env } = (file.endsWith("toml") ? parseToml : JSON.parse)(machine.read(file))[section].mesh;
    t.same(
      [command, args, { ...env }],
      [node, [stable, "mcp", "serve", "--view", "text"], { MESH_HOME: machine.meshHome }],
    );
  }
  // The entries are all alike, so one start stands for each.
  const words = ["/usr/bin/env", "-i", `MESH_HOME=${machine.meshHome}`, node, stable, "mcp", "serve"];
  const bridge = await startBridge(t, machine, { generation: "v1", words });
  t.match(await bridge.tool("machines_list"), { machines: [{ name: "desk" }] });
  for (const skill of [SKILL, ".claude/skills/mesh/SKILL.md"]) {
    t.equal(machine.read(skill), readFileSync(join(root, "mcp-bridge/skill/SKILL.md"), "utf8"));
  }
  t.strictSame(
    (await machine.json("mcp")).clients.map(({ state }) => state),
    Array(6).fill("current"),
  );
});

t.test("install and uninstall leave people's files as they were", async (t) => {
  const machine = newMachine(t);
  const original = '\ufeff{\r\n  // mine\r\n  "theme": "dark"\r\n}\r\n';
  const [link, broken] = [machine.path(FILES.gemini[0]), '{\n"a": 1\n"b": 2}'];
  chmodSync(machine.write("dotfiles/g.json", original), 0o640);
  mkdirSync(dirname(link));
  symlinkSync("../dotfiles/g.json", link);
  mkdirSync(machine.path(".codex"));

  t.match(await machine.ok("mcp", "install", "--dry-run"), /Codex +would add.*\n +\+ \[mcp_servers.mesh\]/);
  t.strictSame([machine.read("dotfiles/g.json"), existsSync(machine.path(SKILL))], [original, false]);

  machine.write(FILES.cursor[0], broken);
  const first = await machine.mesh("mcp", "install");
  t.match(first, { code: 1, stderr: /mcp.json was left alone: it is not valid JSON at line 3: comma expected/ });
  t.equal(machine.read(FILES.cursor[0]), broken);
  t.equal(machine.read(`${FILES.gemini[0]}.mesh-backup`), original);
  t.strictSame([lstatSync(link).isSymbolicLink(), statSync(link).mode & 0o777], [true, 0o640]);
  t.equal(`${await machine.ok("mcp", "print", "--client", "codex")}\n`, machine.read(FILES.codex[0]));
  t.strictSame(actions(await machine.json("mcp", "install", "--client", "gemini")), [
    "gemini unchanged",
    "skill unchanged",
  ]);

  t.strictSame(actions(await machine.json("mcp", "uninstall", "--client", "gemini")), ["gemini removed"]);
  t.equal(machine.read("dotfiles/g.json"), original);
  t.strictSame(actions(await machine.json("mcp", "uninstall", "--client", "codex")), [
    "codex removed",
    "skill removed",
  ]);
  t.strictSame(
    [FILES.codex[0], dirname(SKILL)].map((name) => existsSync(machine.path(name))),
    [false, false],
  );
});

t.test("a skill that the user edited is neither replaced nor deleted", async (t) => {
  const machine = newMachine(t);
  await machine.ok("mcp", "install", "--client", "cursor");
  machine.write(SKILL, "mine");
  t.strictSame(actions(await machine.json("mcp", "install")), ["cursor unchanged", "skill kept"]);
  await machine.ok("mcp", "uninstall");
  t.equal(machine.read(SKILL), "mine");
});
