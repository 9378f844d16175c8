/** Helpers and providers, put into words. */
import { formatAgo, formatDuration, plural } from "../../daemon/base/text.js";
import type { AgentCapabilities, Helper, HelperSummary, Turn } from "../../daemon/features/agents/api.js";
import { print, printTable, say } from "../output.js";

const yesOrNo = (known: boolean | null): string => (known === null ? "-" : known ? "yes" : "no");
const stateOf = ({ state, orphaned }: HelperSummary): string => (orphaned ? `${state}, detached` : state);

export function printCapabilities(capabilities: Partial<AgentCapabilities>): void {
  const { providers = [], modes, workspaces = [], limits = {} } = capabilities;
  printTable(
    ["PROVIDER", "VERSION", "RESUME", "FORK", "STEER", "WITHOUT TOOLS"],
    providers.map(({ name, installed, version, resume, fork, steer, withoutTools }) => [
      name,
      installed ? (version ?? "unknown") : "not installed",
      ...[resume, fork, steer].map(yesOrNo),
      withoutTools ?? "-",
    ]),
  );
  print("");
  for (const [mode, { available, problem }] of Object.entries(modes ?? {})) {
    print(
      field(`Mode ${mode}`, available ? "available" : available === null ? "not checked" : `unavailable. ${problem}`),
    );
  }
  print(
    field("Folders", workspaces.join(", ") || "none. Its owner can run there: mesh agent allow FOLDER"),
    field("Live at once", `${limits.livePerOwner} of yours, ${limits.livePerMachine} in all`),
  );
  say(...providers.flatMap(({ problem }) => problem ?? []));
}

export function printHelpers(helpers: HelperSummary[]): void {
  printTable(
    ["ID", "NAME", "PROVIDER", "STATE", "TURNS", "ACTIVE", "WORKSPACE", "TAGS"],
    helpers.map((helper) => [
      helper.sessionId,
      helper.name ?? "-",
      helper.provider,
      stateOf(helper),
      String(helper.turnCount),
      formatAgo(helper.lastActiveAt),
      helper.workspace,
      helper.tags.join(", "),
    ]),
  );
}

export function printHelper(helper: Helper): void {
  const { turn, usage, context, toolCalls, toolCallsOmitted, failures } = helper;
  print(
    field("Helper", `${helper.sessionId}${helper.name ? ` (${helper.name})` : ""}: ${stateOf(helper)}`),
    field(
      "Provider",
      `${helper.provider} ${helper.providerVersion ?? ""}${helper.model ? `, model ${helper.model}` : ""}`,
    ),
    field("Workspace", `${helper.workspace} (${helper.mode} mode)`),
    field("Tools", `${helper.nativeTools}${helper.unverified ? " (unverified)" : ""}`),
    field("Turn", turn ? `${turn.turnId} ${describeTurn(turn)}` : "none yet"),
    field(
      "Tokens",
      usage ? `${usage.inputTokens} in, ${usage.outputTokens} out, ${usage.cachedTokens} cached` : "not reported",
    ),
    ...(context ? [field("Context", `${context.usedTokens} of ${context.sizeTokens} tokens`)] : []),
    ...failures.map(({ time, code, message }) => field("Failure", `${formatAgo(time)}, ${code}: ${message}`)),
  );
  if (toolCalls.length === 0) return;
  print("");
  printTable(
    ["TURN", "OUTCOME", "TOOL"],
    toolCalls.map(({ turnId, outcome, name }) => [turnId ?? "-", outcome, name]),
  );
  say(toolCallsOmitted > 0 && `${plural(toolCallsOmitted, "earlier call")} left out; mesh agent read has them.`);
}

export function describeTurn({ status, stopReason, startedAt, endedAt }: Turn): string {
  const took = formatDuration((endedAt ? Date.parse(endedAt) : Date.now()) - Date.parse(startedAt));
  const words: Partial<Record<Turn["status"], string>> = {
    running: "has been running for",
    incomplete: `stopped short (${stopReason}) after`,
    cancelled: "was cancelled after",
    interrupted: "was interrupted after",
  };
  return `${words[status] ?? `${status.replace("_", " ")} after`} ${took}`;
}

export function field(name: string, value: string): string {
  return `${name.padEnd(12)}  ${value}`;
}
