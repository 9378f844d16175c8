// Runs real providers end to end through mesh: two throwaway machines, a private network and a mock of the model.
//   npm run providers -- [--dir FOLDER] [claude|codex|gemini[@VERSION]]…
// The packages go into a scratch folder, or into FOLDER, where they stay for the next run.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, rmSync } from "node:fs";
import { networkInterfaces, tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { startFleet } from "../test/support/machine.js";
import { processesIn, until } from "../test/support/wait.js";
import { isolate } from "./isolate.mjs";
import { startModelMock } from "./model-mock.mjs";

/** `setUp` points it at the mock, as its owner would sign in, and returns its variables. */
const PROVIDERS = {
  claude: {
    package: "@agentclientprotocol/claude-agent-acp",
    version: "0.101.0",
    client: "claude-code",
    setUp: (_machine, url) => ({
      ANTHROPIC_BASE_URL: url,
      ANTHROPIC_API_KEY: "mock",
      ENABLE_TOOL_SEARCH: "false",
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    }),
  },
  codex: {
    package: "@agentclientprotocol/codex-acp",
    version: "2.13.0",
    setUp(machine, url) {
      const provider = `[model_providers.mock]\nname = "mock"\nbase_url = "${url}/v1"\nwire_api = "responses"\n`;
      machine.write(
        ".codex/config.toml",
        `model = "mock"\nmodel_provider = "mock"\n[features]\nplugins = false\n${provider}`,
      );
      // Its own sandbox needs privileges that the machine may lack.
      return { INITIAL_AGENT_MODE: "agent-full-access" };
    },
  },
  gemini: {
    package: "@google/gemini-cli",
    version: "0.72.0",
    setUp(machine, url) {
      const settings = {
        security: { auth: { selectedType: "gemini-api-key" }, folderTrust: { enabled: false } },
        privacy: { usageStatisticsEnabled: false },
        model: { name: "gemini-2.5-flash" },
      };
      machine.write(".gemini/settings.json", JSON.stringify(settings));
      return { GOOGLE_GEMINI_BASE_URL: url, GEMINI_API_KEY: "mock" };
    },
  },
};

/** Enough for an MCP server to have connected by the last of them. */
const MCP_TURNS = 5;

const { values, positionals } = parseArgs({ options: { dir: { type: "string" } }, allowPositionals: true });
const chosen = (positionals.length > 0 ? positionals : Object.keys(PROVIDERS)).map((word) => {
  const [name, version] = word.split("@");
  if (!Object.hasOwn(PROVIDERS, name))
    quit(`There is no provider ${name}. Choose from ${Object.keys(PROVIDERS).join(", ")}.`);
  return { ...PROVIDERS[name], name, version: version ?? PROVIDERS[name].version };
});

if (!process.env.MESH_PROVIDERS_DIR) install();
isolate();
if (
  Object.values(networkInterfaces())
    .flat()
    .some(({ internal }) => !internal)
) {
  quit("Providers call home by themselves, so this runs only in a private network. That takes Linux, unshare and ip.");
}
for (const provider of chosen) {
  const teardowns = [];
  console.log(`\n${provider.package}@${provider.version}`);
  try {
    await tryOut(provider, { teardown: (action) => teardowns.unshift(action) });
  } catch (error) {
    console.log(`  FAILED: ${error.message}`);
    process.exitCode = 1;
  }
  for (const action of teardowns) await action();
}

function quit(message) {
  console.error(message);
  process.exit(1);
}

function install() {
  const folder = values.dir ? resolve(values.dir) : mkdtempSync(join(tmpdir(), "mesh-providers-"));
  if (!values.dir) process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
  mkdirSync(folder, { recursive: true });
  const packages = chosen.map((provider) => `${provider.package}@${provider.version}`);
  const flags = ["--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"];
  if (spawnSync("npm", ["install", ...flags, ...packages], { stdio: "inherit" }).status !== 0)
    quit("npm could not install them.");
  process.env.MESH_PROVIDERS_DIR = folder;
}

async function tryOut({ name, client = name, setUp }, t) {
  const passed = (what) => console.log(`  ok  ${what}`);
  const mock = await startModelMock();
  t.teardown(mock.close);
  const PATH = [
    join(process.env.MESH_PROVIDERS_DIR, "node_modules/.bin"),
    dirname(process.execPath),
    "/usr/bin",
    "/bin",
  ].join(":");
  const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"], { env: { PATH } });
  atlas.write(
    ".mesh/config.json",
    JSON.stringify({ agents: { providers: { [name]: { env: setUp(atlas, mock.url) } } } }),
  );
  await atlas.ok("mcp", "install", "--client", client);
  const workspace = dirname(atlas.write("work/README", "A folder to work in.\n"));
  await atlas.ok("agent", "allow", workspace);
  await atlas.ok("agent", "host", "on");
  const agent = (...args) => laptop.ok("agent", ...args);
  const status = (id) => laptop.json("agent", "status", "atlas", id);
  const send = (id, text) => agent("send", "--timeout", "60s", "atlas", id, text);

  const [facts] = (await laptop.json("agent", "capabilities", "--provider", name, "atlas")).providers;
  assert.ok(facts.probed, facts.problem);
  passed(`handshake: version ${facts.version}, resume ${facts.resume}, fork ${facts.fork}, steer ${facts.steer}`);

  const id = await agent("open", "--tools", "all", "atlas", name, workspace);
  assert.match(await send(id, "WORD:apple"), /Heard apple\./);
  assert.ok((await status(id)).usage.outputTokens > 0, "no token use was reported");
  passed("a turn, with its token use");

  await send(id, "RUN:made");
  assert.ok(existsSync(join(workspace, "made")), "the tool made no file");
  const [call] = (await status(id)).toolCalls;
  assert.equal(call.outcome, "completed");
  const toolsSince = (count) => [...new Set(mock.requests.slice(count).flatMap(({ tools }) => tools))];
  const fromMcp = () => toolsSince(0).filter((tool) => tool.includes("mesh"));
  // MCP servers connect in the background. Unless they are seen here, seeing none later would prove nothing.
  for (let tries = 0; tries < MCP_TURNS && fromMcp().length === 0; tries++) await send(id, "WORD:apple");
  assert.ok(fromMcp().length > 0, "the mock saw none of the owner's MCP tools");
  passed(`a tool call (${call.name}), of ${toolsSince(0).length} offered, ${fromMcp().length} of them by MCP`);

  const hang = async () => {
    const before = mock.requests.length;
    await agent("send", "--no-wait", "atlas", id, "WAIT");
    await until("the model to be asked", () => mock.requests.slice(before).some(({ order }) => order === "WAIT"));
  };
  await hang();
  if (facts.steer)
    assert.ok((await laptop.json("agent", "send", "--steer", "--no-wait", "atlas", id, "and WAIT")).steered);
  const { turn } = await laptop.json("agent", "cancel", "atlas", id);
  assert.deepEqual([turn.status, turn.forced], ["cancelled", false]);
  passed(facts.steer ? "steering and cancelling" : "cancelling");

  await hang();
  await atlas.kill();
  await atlas.up();
  await until("the left-over provider to end", () => processesIn(workspace).length === 0);
  await until("the turn to read as interrupted", async () => (await status(id)).turn.status === "interrupted");
  await agent("resume", "--tools", "all", "atlas", id);
  assert.match(await send(id, "WORD:pear"), /Heard apple pear\./);
  passed("resuming after the daemon was killed, with its memory");

  if (facts.fork) {
    const copy = await agent("resume", "--fork", "--tools", "all", "atlas", id);
    assert.match(await send(copy, "WORD:plum"), /Heard apple pear plum\./);
    passed("forking");
  }
  await agent("close", "--all", "atlas");

  const before = mock.requests.length;
  const bare = await agent("open", "--allow-unverified", "atlas", name, workspace);
  for (let turns = 0; turns < MCP_TURNS; turns++) await send(bare, "WORD:fig");
  await send(bare, "RUN:forbidden");
  await agent("close", "atlas", bare);
  await agent("resume", "atlas", bare);
  await send(bare, "RUN:forbidden-again");
  const asked = mock.requests.slice(before);
  assert.ok(
    asked.some(({ order }) => order === "RUN:forbidden-again"),
    "the model was never asked",
  );
  const offered = toolsSince(before);
  const hasRun = ["forbidden", "forbidden-again"].some((file) => existsSync(join(workspace, file)));
  const holds = offered.length === 0 && !hasRun;
  const seen = `tools offered: ${offered.join(", ") || "none"}; a call made anyway ${hasRun ? "wrote its file" : "wrote nothing"}`;
  assert.ok(holds || facts.withoutTools !== "verified", `it is listed as verified without tools, but ${seen}`);
  passed(
    `without tools, new and resumed: ${holds ? "holds" : "DOES NOT HOLD"}, listed as ${facts.withoutTools} (${seen})`,
  );

  await atlas.ok("down");
  assert.deepEqual(processesIn(workspace), []);
  passed("no process is left after mesh down");
}
