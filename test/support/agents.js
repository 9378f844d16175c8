import { mkdirSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { Machine } from "./machine.js";
import { until } from "./wait.js";

export const AGENT = fileURLToPath(new URL("acp-agent.js", import.meta.url));
export const NO_RATES = { opensPerMinute: 1000, sendsPerMinute: 1000, othersPerMinute: 100_000 };

const provider = (...flags) => ({ command: process.execPath, args: [AGENT, ...flags] });

export function configure(machine, settings = {}) {
  mkdirSync(machine.path("work"), { recursive: true });
  const providers = {
    // Whatever is really installed must not be started.
    ...Object.fromEntries(["claude", "codex", "gemini"].map((name) => [name, { command: machine.path("absent") }])),
    fake: { ...provider("--banner"), verifiedWithoutTools: ["1.2.3"] },
    ...Object.fromEntries(["plain", "mute", "broken", "signed-out"].map((name) => [name, provider(`--${name}`)])),
    ...settings.providers,
  };
  machine.write(
    ".mesh/config.json",
    JSON.stringify({ agents: { workspaces: ["~/work"], host: true, ...settings, providers } }),
  );
}

/** Starts its daemon, with these limits in place of the real ones. */
export function upWith(machine, limits = {}) {
  return machine.up({ env: { MESH_TEST_AGENT_LIMITS: JSON.stringify(limits) } });
}

/** atlas, which runs helpers, and a laptop that drives it. */
export async function startPair(t, limits) {
  const [laptop, atlas] = await Promise.all([new Machine(t, "laptop").up(), upWith(new Machine(t, "atlas"), limits)]);
  await laptop.admit(atlas);
  await laptop.sees("atlas");
  configure(atlas);
  return { laptop, atlas };
}

/** The REST API of `target`'s helpers, as `machine` calls it. */
export function helpersOn(machine, target) {
  const base = `/v1/machines/${target}/agents`;
  const opening = (body) => (body?.resumeSession ? body : { provider: "fake", workspace: "work", ...body });
  const requests = {
    capabilities: (query = "") => ["GET", `${base}/capabilities?${query}`],
    list: (query = "") => ["GET", `${base}?${query}`],
    open: (body) => ["POST", base, opening(body)],
    get: (id, query = "") => ["GET", `${base}/${id}?${query}`],
    send: (id, text, body) => ["POST", `${base}/${id}/messages`, { text, ...body }],
    cancel: (id, body) => ["POST", `${base}/${id}/cancel`, body],
    read: (id, query = "") => ["GET", `${base}/${id}/events?${query}`],
    follow: (id, query = "") => ["GET", `${base}/${id}/follow?${query}`],
    close: (body) => ["POST", `${base}/close`, body],
  };
  const by = (how) =>
    Object.fromEntries(
      Object.entries(requests).map(([name, request]) => [name, (...args) => machine[how](...request(...args))]),
    );
  const api = { ...by("call"), refused: by("error") };
  return Object.assign(api, {
    start: async (body) => (await api.open(body)).sessionId,
    /** The turn, once it has ended. */
    async ask(id, text, body) {
      const { turn } = await api.send(id, text, body);
      await api.read(id, `turnId=${turn.turnId}&kinds=end&awaitMs=30000`);
      return (await api.get(id)).turn;
    },
    /** Starts a turn that does not end by itself, and waits until the agent is in it. */
    async begin(id, text, body) {
      const { turn } = await api.send(id, text, body);
      await api.read(id, `turnId=${turn.turnId}&kinds=message&awaitMs=30000`);
      return turn;
    },
    async purge() {
      const { sessions } = await api.list("includeOrphaned=true&limit=100");
      if (sessions.length > 0) await api.close({ sessionIds: sessions.map(({ sessionId }) => sessionId), purge: true });
    },
    reaches: (id, state) => until(`${id} to be ${state}`, async () => (await api.get(id)).state === state),
  });
}
