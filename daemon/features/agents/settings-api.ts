/** What a machine's owner allows helpers. These routes are on the loopback alone. */
import { z } from "zod";
import { SystemText, type RouteSpec } from "../../base/schemas.js";

export const ProviderName = z.string().regex(/^[a-z0-9][\w.-]{0,63}$/i, "must be letters, digits, dots or dashes");
export const ImageName = z.string().regex(/^[a-z0-9][\w.:/@-]{0,254}$/i, "is not the name of a Docker image");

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

export const agentLocalRoutes = {
  "GET /v1/agent-settings": { summary: "What helpers may do on this machine", reply: AgentSettingsView },
  "PATCH /v1/agent-settings": {
    summary: "Change that, in config.json",
    body: ChangeAgentSettings,
    reply: AgentSettingsView,
  },
} as const satisfies Record<string, RouteSpec>;
