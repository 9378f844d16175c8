/** The providers that mesh knows, and how each is asked to do without tools. ACP has no switch for that. */
import { MeshError } from "../../../base/errors.js";
import type { Env } from "../../../platform/launch.js";
import type { AgentSettings } from "../../../state/agent-settings.js";

interface WithoutTools {
  env?: Env;
  /** Goes with each request that opens a session. */
  meta?: Record<string, unknown>;
  /** A file to write, and the flags that are each given its path. */
  policy?: { name: string; text: string; flags: string[] };
  /** `NAME@VERSION`, as the handshake gives them. Add one only after `npm run providers` has shown that it holds. */
  verifiedReleases: string[];
  /** A variable that swaps the program behind the adapter, whose release then says nothing. */
  voidedBy?: string;
}

export interface Provider {
  name: string;
  command: string;
  args: string[];
  env: Env;
  install?: string;
  withoutTools?: WithoutTools;
  vouchedFor: string[];
}

const KNOWN: Record<string, Pick<Provider, "command" | "args" | "install" | "withoutTools">> = {
  claude: {
    command: "claude-agent-acp",
    args: [],
    install: "@agentclientprotocol/claude-agent-acp",
    withoutTools: {
      meta: { claudeCode: { options: { tools: [], strictMcpConfig: true } } },
      verifiedReleases: [
        "@agentclientprotocol/claude-agent-acp@0.49.0",
        "@agentclientprotocol/claude-agent-acp@0.101.0",
      ],
      voidedBy: "CLAUDE_CODE_EXECUTABLE",
    },
  },
  codex: {
    command: "codex-acp",
    args: [],
    install: "@agentclientprotocol/codex-acp",
    // This only narrows it: Codex still reads files and runs sandboxed commands without asking.
    withoutTools: { env: { INITIAL_AGENT_MODE: "read-only" }, verifiedReleases: [] },
  },
  gemini: {
    command: "gemini",
    args: ["--acp"],
    install: "@google/gemini-cli",
    withoutTools: {
      // The first is ignored where the system has policies of its own.
      policy: {
        name: "no-tools.toml",
        text: '[[rule]]\ntoolName = "*"\ndecision = "deny"\npriority = 999\n',
        flags: ["--admin-policy", "--policy"],
      },
      verifiedReleases: ["gemini-cli@0.72.0"],
    },
  },
};

export function listProviders({ providers }: AgentSettings): Provider[] {
  return [...new Set([...Object.keys(KNOWN), ...Object.keys(providers)])].map((name) => {
    const known = Object.hasOwn(KNOWN, name) ? KNOWN[name] : undefined;
    const { command, args, env = {}, verifiedWithoutTools = [] } = providers[name] ?? {};
    return {
      ...known,
      name,
      command: command ?? known?.command ?? name,
      args: args ?? known?.args ?? [],
      env,
      vouchedFor: verifiedWithoutTools,
    };
  });
}

export function findProvider(settings: AgentSettings, name: string): Provider {
  const providers = listProviders(settings);
  const found = providers.find((provider) => provider.name === name);
  if (found) return found;
  throw new MeshError("provider_unavailable", `There is no provider ${name} on that machine.`, {
    suggestion: `Choose from ${providers.map((provider) => provider.name).join(", ")}, or have its owner run: mesh agent provider add NAME COMMAND`,
  });
}

export function notInstalled({ name, command, install }: Provider): MeshError {
  const message = `${name} is not installed on that machine: there is no program ${command}.`;
  const suggestion = install
    ? `Its owner can install it, and then sign in to it: npm install --global ${install}`
    : "Its owner can give the program's full path with: mesh agent provider add NAME COMMAND";
  return new MeshError("provider_unavailable", message, { suggestion });
}

export function holdsWithoutTools(
  provider: Provider,
  release: { name: string | null; version: string | null },
  env: Env,
): boolean {
  if (release.version === null) return false;
  const { verifiedReleases = [], voidedBy } = provider.withoutTools ?? {};
  const isSwapped = voidedBy !== undefined && Boolean(env[voidedBy]);
  return (
    provider.vouchedFor.includes(release.version) ||
    (!isSwapped && verifiedReleases.includes(`${release.name}@${release.version}`))
  );
}
