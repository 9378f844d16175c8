/** What a machine's owner allows helpers. These routes are on the loopback alone. */
import { z } from "zod";
import { ImageName, ProviderName, SystemText } from "../../base/schemas.js";
import { operation } from "../../rpc/operation.js";

const ProviderCommand = z.strictObject({ command: SystemText.min(1), args: z.array(SystemText).max(100).default([]) });

export const ChangeAgentSettings = z.strictObject({
  allow: SystemText.min(1).optional().describe("A folder in which helpers may work"),
  disallow: SystemText.min(1).optional(),
  host: z.boolean().nullable().optional().describe("Consent to host mode; null leaves it to containers only"),
  image: ImageName.nullable().optional(),
  providers: z.record(ProviderName, ProviderCommand.nullable()).optional().describe("null removes one"),
});

const AgentSettingsView = z.object({
  workspaces: z.array(z.string()),
  host: z.boolean().nullable(),
  inContainer: z.boolean(),
  image: z.string().nullable(),
  providers: z.array(z.object({ name: z.string(), command: z.string(), args: z.array(z.string()) })),
  stopped: z.array(z.string()).describe("Helpers that this change ended"),
});

export type ChangeAgentSettings = z.infer<typeof ChangeAgentSettings>;
export type AgentSettingsView = z.infer<typeof AgentSettingsView>;

export const get = operation({
  route: "GET /v1/agent-settings",
  summary: "What helpers may do on this machine",
  needs: "owner",
  output: AgentSettingsView,
});

export const change = operation({
  route: "PATCH /v1/agent-settings",
  summary: "Change what helpers may do, in config.json",
  needs: "owner",
  audit: "agent.settings",
  input: ChangeAgentSettings,
  output: AgentSettingsView,
});
