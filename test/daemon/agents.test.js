import { chmodSync, mkdirSync, readdirSync, symlinkSync } from "node:fs";
import t from "tap";
import { hostRefusal } from "../../dist/daemon/features/agents/server/policy.js";
import { holdsWithoutTools, listProviders } from "../../dist/daemon/features/agents/server/providers.js";
import { isInContainer } from "../../dist/daemon/platform/container.js";
import { behindNpmShim } from "../../dist/daemon/platform/find-program.js";
import { AGENT, configure, helpersOn, NO_RATES, startPair } from "../support/agents.js";
import { exactly } from "../support/exactly.js";
import { scratch } from "../support/machine.js";
import { processesIn, timed } from "../support/wait.js";

const { laptop, atlas } = await startPair(t, NO_RATES);
const api = helpersOn(laptop, "atlas");
const local = helpersOn(atlas, "local");
const work = atlas.path("work");
const textOf = ({ events }) => events.map(({ text }) => text).join("");

t.afterEach(async () => {
  configure(atlas);
  for (const owner of [api, local]) await owner.purge();
});

t.test("a helper takes turns, and its events are read in pages", async (t) => {
  const opened = await api.open({ nativeTools: "all" });
  const id = opened.sessionId;
  t.match(opened, {
    state: "idle",
    mode: "host",
    workspace: work,
    model: "small",
    idleTimeoutSecs: 1800,
    storeThinking: false,
  });
  t.match(await api.send(id, "a secret plan", { awaitMs: 5000 }), {
    steered: false,
    turn: { turnId: "turn-1", status: "completed", text: "You said: a secret plan" },
  });
  t.match(await api.ask(id, "tool"), { text: "allow_once", toolCallCount: 1 });
  await api.ask(id, "think");
  t.match(await api.get(id), {
    turnCount: 3,
    usage: { inputTokens: 30, outputTokens: 15 },
    context: { sizeTokens: 1000 },
    toolCalls: [{ name: "Write", outcome: "completed", turnId: "turn-2" }],
  });
  t.strictSame(await api.get(id, "fields=state&fields=turnCount"), { sessionId: id, state: "idle", turnCount: 3 });
  t.strictSame(
    (await api.read(id, "turnId=turn-2")).events.map(({ kind, status }) => [kind, status].join(" ").trim()),
    ["prompt", "tool running", "tool completed", "message", "stats", "stats", "end completed"],
  );
  const files = readdirSync(atlas.path(".mesh/agents/helpers", id)).map((name) =>
    atlas.read(`.mesh/agents/helpers/${id}/${name}`),
  );
  t.notMatch(files.join(), /TOOL OUTPUT|private musing/);
  const trail = atlas.read(".mesh/logs/audit.jsonl");
  t.match(trail, new RegExp(`agent.send.*${id}`));
  t.notMatch(trail + atlas.read(".mesh/logs/daemon.log"), /secret plan/);

  t.match(await api.ask(id, "repeat 20000"), { textTruncated: true, text: /^é{4096}$/ });
  const pages = [await api.read(id, "turnId=turn-4&kinds=message")];
  while (pages.at(-1).hasMore)
    pages.push(await api.read(id, `turnId=turn-4&kinds=message&since=${pages.at(-1).nextSince}`));
  t.equal(pages.map(textOf).join(""), "é".repeat(20_000));
  t.ok(pages.length > 2 && pages.every(({ events }) => Buffer.byteLength(JSON.stringify(events)) < 16.5 * 1024));
  t.ok(pages.every(({ events }) => events.every(({ text }) => Buffer.byteLength(text) <= 2048)));
  const back = await api.read(id, "before=6&limit=2");
  t.match(back, { events: [{ sequence: 4 }, { sequence: 5 }], hasMore: true, nextBefore: 4 });

  const since = back.lastSequence;
  const [waited, empty] = await timed(() => api.read(id, `since=${since}&awaitMs=100`));
  t.ok(waited >= 95 && empty.events.length === 0 && empty.nextSince === since);
  const waiting = api.read(id, `since=${since}&kinds=end&awaitMs=30000`);
  await api.send(id, "refuse");
  t.match((await waiting).events, [{ status: "incomplete", stopReason: "refusal" }]);
  t.match(await api.ask(id, "error"), {
    status: "failed",
    error: { code: exactly("provider_failed"), message: /overloaded/ },
  });
  t.match(await api.get(id), { state: "idle", failures: [{ turnId: "turn-6" }] });

  t.match(await api.close({ sessionIds: [id, "other"] }), {
    sessions: [{ outcome: "closed", confirmed: true }],
    notFound: ["other"],
  });
  t.strictSame(processesIn(work), []);
  t.match(await api.refused.send(id, "hello"), { code: exactly("not_found"), suggestion: /resume/i });
  await api.close({ sessionIds: [id], purge: true });
  t.match(await api.refused.get(id), { code: exactly("not_found") });
  t.strictSame(readdirSync(atlas.path(".mesh/agents/helpers")), []);
});

t.test("one turn at a time, which can be steered, cancelled or timed out", async (t) => {
  const id = await api.start();
  t.match(await api.refused.cancel(id), { code: exactly("not_found") });
  await api.begin(id, "wait");
  t.match(await api.refused.send(id, "more"), { code: exactly("turn_in_progress"), status: 409 });
  t.match(await api.refused.send(id, "no", { steer: true }), { code: exactly("steer_failed") });
  t.match(await api.send(id, "left", { steer: true, awaitMs: 5000 }), {
    steered: true,
    turn: { turnId: "turn-1", status: "completed", text: /steered: left/ },
  });

  await api.begin(id, "wait end_turn");
  t.match(
    await api.cancel(id, { turnId: "turn-1" }),
    { state: "running", turn: { status: "completed" } },
    "an old id stops nothing",
  );
  t.match(await api.refused.cancel(id, { turnId: "turn-9" }), { code: exactly("not_found") });
  t.match(await api.refused.read(id, "turnId=turn-9"), { code: exactly("not_found") });
  t.match(
    await api.cancel(id),
    {
      state: "idle",
      turn: { status: "cancelled", forced: false, text: "waiting" },
      toolCalls: [{ name: "Slow", outcome: "unknown" }],
    },
    "even if the provider calls it finished",
  );
  t.equal((await api.ask(id, "twice")).text, "aa\nb", "separate messages do not run together");
  t.match(await api.ask(id, "wait", { timeoutMs: 100 }), {
    status: "timed_out",
    error: { code: exactly("turn_timed_out") },
  });
  t.match(await api.send(id, "hi", { steer: true, awaitMs: 5000 }), { steered: false, turn: { status: "completed" } });
});

t.test("without tools, permission is refused, and a release must be known to keep to that", async (t) => {
  const id = await api.start({ storeThinking: true });
  t.match(await api.ask(id, "tool"), { text: "reject_once" });
  t.match(await api.get(id), {
    nativeTools: "none",
    unverified: false,
    toolCalls: [{ outcome: "denied" }],
    failures: { length: 0 },
  });
  await api.ask(id, "tool unasked");
  t.match((await api.get(id)).failures, [{ code: exactly("policy_unsupported"), message: /ran the tool Write/ }]);
  await api.ask(id, "think");
  t.equal(textOf(await api.read(id, "kinds=thinking")), "private musing");

  t.match(await api.refused.open({ provider: "plain" }), {
    code: exactly("policy_unsupported"),
    message: /plain 1.2.3/,
    suggestion: /allow_unverified/,
  });
  const [claude, codex] = listProviders({ providers: {} });
  const release = { name: "@agentclientprotocol/claude-agent-acp", version: "0.101.0" };
  t.ok(holdsWithoutTools(claude, release, {}));
  t.notOk(holdsWithoutTools(claude, { ...release, version: "0.101.1" }, {}));
  t.notOk(holdsWithoutTools(claude, release, { CLAUDE_CODE_EXECUTABLE: "/other" }));
  t.notOk(holdsWithoutTools(codex, release, {}));
});

t.test("a provider that only loads sessions resumes without repeating itself", async (t) => {
  const id = await api.start({ provider: "plain", allowUnverified: true });
  await api.begin(id, "wait");
  t.match(await api.refused.send(id, "left", { steer: true }), { code: exactly("steer_unavailable") });
  t.match(await api.refused.open({ resumeSession: id, fork: true }), { code: exactly("fork_unsupported") });
  await api.close({ all: true });
  t.match(await api.get(id), { state: "closed", turn: { status: "cancelled" } });
  t.match(await api.open({ resumeSession: id }), { sessionId: id, unverified: true });
  t.match(await api.ask(id, "recall"), { text: /recalls wait;$/ });
  t.notMatch(JSON.stringify(await api.read(id)), /REPLAYED/);
  t.equal((await api.list()).sessions.length, 1, "a refused fork leaves no record");
  await api.close({ all: true, detach: true });
  t.match(
    await local.refused.open({ resumeSession: id }),
    { code: exactly("policy_unsupported") },
    "each owner must accept it",
  );
  t.match(await local.open({ resumeSession: id, allowUnverified: true }), { orphaned: false });
});

t.test("resuming and forking keep the choices, and listing filters", async (t) => {
  const choices = { model: "large", name: "docs", tags: ["a,b", "c"], storeThinking: true };
  const { sessionId: id, providerSessionId } = await api.open({ ...choices, nativeTools: "all" });
  await api.ask(id, "first");
  t.match(await api.refused.open({ resumeProviderSession: providerSessionId }), {
    code: exactly("invalid_argument"),
    message: id,
  });
  await api.close({ all: true });
  t.match(await api.refused.open({ resumeSession: id, provider: "plain" }), {
    code: exactly("invalid_argument"),
    message: /keeps its provider/,
  });
  t.match(await api.refused.open({ resumeSession: id, model: "huge" }), {
    code: exactly("invalid_argument"),
    suggestion: /small, large/,
  });
  t.match(await api.open({ resumeSession: id }), { ...choices, sessionId: id, nativeTools: "none" });
  const fork = await api.open({ resumeSession: id, fork: true, tags: ["c"] });
  t.match(fork, { forkedFrom: id, name: "docs" });
  t.equal((await api.ask(fork.sessionId, "recall")).text, `large in ${work} recalls first;`);
  t.equal((await api.ask(id, "recall")).text, `large in ${work} recalls first;`);

  await api.close({ sessionIds: [id] });
  const ids = async (query) => (await api.list(query)).sessions.map(({ sessionId }) => sessionId);
  t.strictSame(await ids(), [fork.sessionId, id]);
  t.strictSame(await ids("tags=c&tags=a,b"), [id]);
  t.strictSame(await ids("state=idle"), [fork.sessionId]);
  t.strictSame(await ids("provider=plain"), []);
  t.strictSame(await api.list("limit=1&fields=name"), {
    sessions: [{ sessionId: fork.sessionId, name: "docs" }],
    omitted: 1,
  });

  t.match(
    await local.refused.open({ resumeProviderSession: providerSessionId }),
    { code: exactly("not_found") },
    "no way into another's",
  );
  t.match(
    (await api.ask(await api.start({ resumeProviderSession: providerSessionId }), "recall")).text,
    /first;recall;$/,
  );
});

t.test("someone else's is not found, until it is detached and reclaimed", async (t) => {
  const id = await api.start();
  await api.begin(id, "wait");
  const { refused } = local;
  for (const error of await Promise.all([
    refused.get(id),
    refused.send(id, "x"),
    refused.cancel(id),
    refused.read(id),
    refused.follow(id),
    refused.close({ sessionIds: [id] }),
    refused.open({ resumeSession: id }),
    refused.open({ resumeSession: id, fork: true }),
  ])) {
    t.match(error, { code: exactly("not_found"), status: 404 });
  }
  t.strictSame((await local.list("includeOrphaned=true")).sessions, []);
  t.strictSame((await local.close({ all: true })).sessions, []);

  t.match(await api.close({ sessionIds: [id], detach: true }), { sessions: [{ outcome: "detached" }] });
  t.strictSame((await api.list()).sessions, []);
  t.match(await api.refused.send(id, "x", { steer: true }), { code: exactly("not_found"), message: /detached/ });
  t.match((await local.list("includeOrphaned=true")).sessions, [{ sessionId: id, orphaned: true, state: "running" }]);
  const listening = api.refused.read(id, "kinds=end&awaitMs=30000");
  t.match(await local.refused.open({ resumeSession: id, nativeTools: "all" }), { code: exactly("invalid_argument") });
  t.match(await local.open({ resumeSession: id }), { sessionId: id, orphaned: false, state: "running" });
  t.match(await listening, { code: exactly("not_found") });
  t.match(await local.cancel(id), { turn: { turnId: "turn-1", status: "cancelled" } });
});

t.test("capabilities come from a handshake, which is remembered", async (t) => {
  const starts = () => atlas.read("agent-starts").split("\n").length;
  const before = starts();
  t.match((await api.capabilities("provider=fake&probe=false")).providers, [
    { installed: true, probed: false, version: null },
  ]);
  const all = await api.capabilities("provider=fake");
  t.match(all, {
    providers: [{ version: "1.2.3", resume: true, fork: true, steer: true, withoutTools: "verified" }],
    modes: { host: { available: true }, nested: { available: false, problem: /no image/ } },
    limits: { livePerMachine: 16, livePerOwner: 4 },
  });
  t.strictSame(await api.capabilities("provider=fake&fields=providers"), { providers: all.providers });
  t.equal(starts(), before + 1);
  await api.capabilities("provider=fake&refresh=true");
  t.equal(starts(), before + 2);
  t.match((await api.capabilities("provider=plain")).providers, [
    { resume: true, fork: false, steer: false, withoutTools: "unverified" },
  ]);
  t.match((await api.capabilities("provider=broken")).providers, [
    { probed: false, problem: /cannot find its settings/ },
  ]);
  t.match((await api.capabilities("probe=false")).providers, [
    { name: "claude", installed: false, problem: /npm install/ },
    { name: "codex" },
    { name: "gemini" },
  ]);
  t.strictSame(processesIn(atlas.meshHome), []);
});

t.test("bad arguments are refused by name", async (t) => {
  const { refused } = api;
  for (const [error, message] of [
    [refused.open({ provider: undefined }), /needs a provider/],
    [refused.open({ tags: Array(21).fill("a") }), /tags/],
    [refused.open({ tags: ["a".repeat(65)] }), /tags/],
    [refused.open({ idleTimeoutSecs: 59 }), /idleTimeoutSecs/],
    [refused.open({ fork: true }), /fork needs/],
    [refused.open({ resumeSession: "a", resumeProviderSession: "b" }), /not both/],
    [refused.open({ command: "sh" }), /command/],
    [refused.close({ all: true, sessionIds: ["a"] }), /not both/],
    [refused.close({}), /either/],
    [refused.close({ sessionIds: Array(101).fill("a") }), /sessionIds/],
    [refused.close({ all: true, detach: true, purge: true }), /detached and purged/],
    [refused.send("a", "é".repeat(16_385)), /32 KiB/],
    [refused.send("a", "x", { awaitMs: 5001 }), /awaitMs/],
    [refused.send("a", "x", { timeoutMs: 3_600_001 }), /timeoutMs/],
    [refused.read("a", "since=1&before=2"), /not both/],
    [refused.read("a", "before=2&awaitMs=1"), /cannot wait/],
    [refused.read("a", "limit=201"), /limit/],
    [refused.list("limit=101"), /limit/],
    [refused.get("a", "fields=owner"), /fields/],
  ]) {
    t.match(await error, { code: exactly("invalid_argument"), message, suggestion: /\w/ });
  }
  t.match(await refused.get("..%2F..%2Fjobs"), { code: exactly("not_found") });
});

t.test("a workspace must lie in an allowed folder, after links", async (t) => {
  mkdirSync(atlas.path("work-other"));
  symlinkSync(atlas.path("work-other"), atlas.path("work/out"));
  symlinkSync(atlas.meshHome, atlas.path("work/state"));
  atlas.write("work/file", "");
  const denied = { code: exactly("workspace_denied"), status: 403 };
  for (const workspace of [
    "work-other",
    "work/out",
    "work/../work-other",
    "work/state",
    "work/file",
    "work/absent",
    "/",
  ]) {
    t.match(await api.refused.open({ workspace }), denied, workspace);
  }
  configure(atlas, { workspaces: ["~"] });
  t.match(await api.refused.open({ workspace: ".mesh/logs" }), denied);
  t.match(await api.refused.open({ workspace: "~", mode: "nested" }), { ...denied, message: /state folder/ });
  const id = await api.start({ workspace: "work/out" });
  t.equal((await api.get(id)).workspace, atlas.path("work-other"));

  atlas.write(".mesh/config.json", "{}");
  t.match(await api.refused.open(), { code: exactly("provider_unavailable") });
  t.match(await api.refused.open({ provider: "claude" }), {
    ...denied,
    message: /none yet/,
    suggestion: /mesh agent allow/,
  });
  t.match(await api.refused.send(id, "hello"), denied, "an edit counts at once");
  atlas.write(".mesh/config.json", '{ "agents": { "workspace": [] } }');
  t.match(await api.refused.open(), { code: exactly("invalid_setting"), message: /workspace/ });
});

t.test("host mode needs consent, outside a container, and no peer can give it", async (t) => {
  configure(atlas, { host: false });
  t.match(await api.refused.open(), { code: exactly("host_not_isolated"), suggestion: /mesh agent host on/ });
  t.match(await laptop.error("PATCH", "/v1/machines/atlas/agent-settings", { host: true }), {
    code: exactly("not_found"),
  });
  configure(atlas, { host: undefined });
  t.equal((await api.capabilities("fields=modes")).modes.host.available, isInContainer());
  t.match(hostRefusal(undefined, false), { code: exactly("host_not_isolated") });
  t.strictSame([hostRefusal(undefined, true), hostRefusal(true, false)], [undefined, undefined]);
  t.notOk(isInContainer(scratch(t)));
  atlas.write("wsl/run/systemd/container", "wsl\n");
  atlas.write("podman/run/.containerenv", "");
  t.strictSame([isInContainer(atlas.path("wsl")), isInContainer(atlas.path("podman"))], [false, true]);
});

t.test("an allowed folder within another cannot be turned into a way out", async (t) => {
  symlinkSync(atlas.path("work-other"), atlas.path("work/was-a-folder"));
  configure(atlas, { workspaces: ["~/work", "~/work/was-a-folder"] });
  t.match(await api.refused.open({ workspace: "work-other" }), { code: exactly("workspace_denied") });
  configure(atlas);
});

t.test("nested mode: the command line that Docker is given, and its refusal", async (t) => {
  t.match(await api.refused.open({ mode: "nested" }), { code: exactly("nested_unavailable"), message: /no image/ });
  const gemini = { env: { GEMINI_API_KEY: "hush" } };
  configure(atlas, { host: false, image: "agents:1", dockerArgs: ["--memory=4g"], providers: { gemini } });
  const docker = (script) => chmodSync(atlas.write("../bin/docker", `#!/bin/sh\n${script}\n`), 0o755);
  docker("echo Cannot connect to the Docker daemon >&2; exit 1");
  t.match(await api.refused.open({ mode: "nested" }), {
    code: exactly("nested_unavailable"),
    message: /Cannot connect/,
  });
  mkdirSync(atlas.path("work/swapped"));
  docker('[ "$1" = image ] && rmdir "$HOME/work/swapped" && ln -s "$HOME" "$HOME/work/swapped"');
  t.match(
    await api.refused.open({ mode: "nested", workspace: "work/swapped" }),
    { code: exactly("workspace_denied") },
    "a folder that becomes a link while Docker is asked is not mounted",
  );

  docker(`printf '%s\\n' "$@" >"$HOME/docker-$1"; [ "$1" != run ] || exec '${process.execPath}' '${AGENT}'`);
  const workspace = atlas.path('work/a,b"c');
  mkdirSync(workspace);
  const id = await api.start({ provider: "gemini", mode: "nested", workspace, allowUnverified: true });
  t.equal((await api.ask(id, "env GEMINI_API_KEY")).text, "hush");
  const line = atlas.read("docker-run").trim().split("\n");
  const container = line[5].replace("--name=", "");
  t.strictSame(line, [
    ...["run", "--rm", "--interactive", "--init", "--pull=never", `--name=${container}`],
    ...["--cap-drop=ALL", "--security-opt=no-new-privileges", "--pids-limit=2048"],
    `--user=${process.getuid()}:${process.getgid()}`,
    `--mount=type=bind,"source=${work}/a,b""c","target=${work}/a,b""c"`,
    `--mount=type=bind,"source=${atlas.meshHome}/agents/homes/gemini","target=/home/helper"`,
    `--mount=type=bind,"source=${atlas.meshHome}/agents/policies","target=/etc/mesh-policies",readonly`,
    ...[`--workdir=${workspace}`, "--env=HOME=/home/helper", "--env=GEMINI_API_KEY", "--memory=4g"],
    ...["--entrypoint=gemini", "agents:1", "--acp"],
    ...["--admin-policy=/etc/mesh-policies/no-tools.toml", "--policy=/etc/mesh-policies/no-tools.toml"],
  ]);
  const isConfirmed = async () => (await api.close({ sessionIds: [id] })).sessions[0].confirmed;
  docker("exit 1");
  t.strictSame([await isConfirmed(), await isConfirmed()], [false, false], "asking again does not make it gone");
  docker(`printf '%s\\n' "$@" >"$HOME/docker-$1"`);
  t.ok(await isConfirmed());
  t.equal(atlas.read("docker-rm"), `rm\n--force\n${container}\n`);
});

t.test("on Windows, what npm's shim would run is run directly", async (t) => {
  const shim = '"%_prog%"  "%dp0%\\node_modules\\a\\cli.js" %*\r\n';
  t.strictSame(behindNpmShim("C:\\npm\\a.cmd", shim), {
    program: process.execPath,
    args: ["C:\\npm\\node_modules\\a\\cli.js"],
  });
  t.equal(behindNpmShim("C:\\a.cmd", "echo %*"), undefined);
});
