/** The `agents` part of config.json. It is read for each use, so a change needs no restart. */
import { existsSync, realpathSync } from "node:fs";
import { applyEdits, modify, parse } from "jsonc-parser";
import { z } from "zod";
import { MeshError, messageOf } from "../base/errors.js";
import { Environment, ImageName, ProviderName, SystemText } from "../base/schemas.js";
import { describeIssues, PLAIN_WORDS } from "../base/validate.js";
import { writeSettingsFile } from "../platform/settings-file.js";
import { configPath, invalid, readConfig, readConfigText } from "./config.js";

const Words = z.array(SystemText).max(100);

const ProviderSettings = z.strictObject({
  command: SystemText.min(1).optional(),
  args: Words.optional(),
  env: Environment.optional(),
  /** Releases for which the owner vouches that, as set up here, they use no tool without asking. */
  verifiedWithoutTools: Words.optional(),
});

const AgentSettings = z.strictObject({
  workspaces: z.array(SystemText.min(1)).max(100).default([]),
  host: z.boolean().optional(),
  image: ImageName.optional(),
  dockerArgs: Words.default([]),
  providers: z
    .record(ProviderName, ProviderSettings)
    .refine((providers) => Object.keys(providers).length <= 32, "may have at most 32 entries")
    .default({}),
});

export type ProviderSettings = z.infer<typeof ProviderSettings>;
export type AgentSettings = z.infer<typeof AgentSettings>;

export function parseAgentSettings(value: unknown, path: string): AgentSettings {
  const result = AgentSettings.safeParse(value ?? {}, PLAIN_WORDS);
  if (result.success) return result.data;
  throw new MeshError("invalid_setting", `"agents" in ${path} is wrong: ${describeIssues(result.error.issues)}.`, {
    suggestion: "Correct it on that machine; docs/agents.md lists the settings.",
  });
}

export function readAgentSettings(home: string): AgentSettings {
  const path = configPath(home);
  return parseAgentSettings((readConfig(path) as { agents?: unknown }).agents, path);
}

/** Sets each value, or removes it for undefined. The file's comments and other settings stay. */
export async function writeAgentSettings(home: string, changes: [keys: string[], value: unknown][]): Promise<void> {
  const path = configPath(home);
  const formattingOptions = { insertSpaces: true, tabSize: 2 };
  let text = readConfigText(path);
  if (text.includes("\ufffd"))
    throw invalid(`${path} is not UTF-8, so changing it would damage its text. Save it as UTF-8.`);
  for (const [keys, value] of changes) {
    text = applyEdits(text, modify(text, ["agents", ...keys], value, { formattingOptions }));
  }
  parseAgentSettings((parse(text) as { agents?: unknown } | undefined)?.agents, path);
  const target = existsSync(path) ? realpathSync(path) : path;
  await writeSettingsFile(target, text.endsWith("\n") ? text : `${text}\n`).catch((error: unknown) => {
    if (error instanceof MeshError) throw error;
    throw new MeshError("persist_failed", `Could not write ${path}: ${messageOf(error)}.`);
  });
}
