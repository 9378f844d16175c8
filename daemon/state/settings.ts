/** Settings come from the environment, then config.json, then these defaults. */
import { z } from "zod";
import { RelayUrl } from "../../certs/records.js";
import { describeOddCharacter } from "../base/text.js";
import { parseAgentSettings } from "./agent-settings.js";
import { configPath, invalid, readConfig } from "./config.js";

const trimmed = (value: unknown): unknown => (typeof value === "string" ? value.trim() : value);

const Port = z.preprocess(
  (value) => (typeof value === "string" && /^\s*\d+\s*$/.test(value) ? Number(value) : value),
  z.int().min(0).max(65535),
);
const Switch = z.preprocess(trimmed, z.union([z.boolean(), z.stringbool()]));
const Token = z.preprocess(trimmed, z.string().regex(/^[!-~]+$/));
const RelayMode = z.enum(["auto", "fleet", "off"]);
const Relay = z.preprocess(
  (value) => (value === false ? "off" : trimmed(value)),
  z.union([z.string().toLowerCase().pipe(RelayMode), RelayUrl.transform((url) => new URL(url).href)]),
);

const PORT = "a port from 0 to 65535";
const SETTINGS = {
  apiPort: { variable: "MESH_API_PORT", schema: Port, expects: PORT },
  port: { variable: "MESH_PORT", schema: Port, expects: PORT },
  relay: { variable: "MESH_RELAY", schema: Relay, expects: "auto, fleet, off or a relay's http(s):// URL" },
  relayToken: { variable: "MESH_RELAY_TOKEN", schema: Token, expects: "a word of printable ASCII" },
  relayQuicPort: {
    variable: "MESH_RELAY_QUIC_PORT",
    schema: Port.pipe(z.int().min(1)),
    expects: "a port from 1 to 65535",
  },
  mdns: { variable: "MESH_MDNS", schema: Switch, expects: "on or off" },
  lane: { variable: "MESH_LANE", schema: Switch, expects: "on or off" },
} as const;

type Name = keyof typeof SETTINGS;
type Given = { [N in Name]?: z.output<(typeof SETTINGS)[N]["schema"]> };
export type Settings = Given & Required<Pick<Given, "relay" | "mdns" | "lane">>;

export function loadSettings(home: string, env: NodeJS.ProcessEnv): Settings {
  const path = configPath(home);
  const names = Object.keys(SETTINGS) as Name[];
  const given: Record<string, unknown> = {};
  const set = (name: Name, value: unknown, where: string): void => {
    if (typeof value === "string") refuseOddCharacter(value.trim(), where);
    const result = SETTINGS[name].schema.safeParse(value);
    const found = name === "relayToken" ? "" : ` is ${quote(value)}, but`;
    if (!result.success) throw invalid(`${where}${found} must be ${SETTINGS[name].expects}.`);
    given[name] = result.data;
  };
  const { agents, ...config } = readConfig(path) as Record<string, unknown>;
  // Helpers read their own part when they need it, but a mistake there should show at the start too.
  if (agents !== undefined) parseAgentSettings(agents, path);
  for (const [key, value] of Object.entries(config)) {
    const name = names.find((known) => [known, SETTINGS[known].variable].map(looseKey).includes(looseKey(key)));
    if (!name) {
      refuseOddCharacter(key, `The name ${JSON.stringify(key)} in ${path}`);
      throw invalid(`${path} has the unknown setting ${JSON.stringify(key)}. Known: ${names.join(", ")}, agents.`);
    }
    set(name, value, `${JSON.stringify(key)} in ${path}`);
  }
  for (const name of names) {
    const value = env[SETTINGS[name].variable];
    if (value?.trim()) set(name, value, SETTINGS[name].variable);
  }
  return { relay: "auto", mdns: true, lane: true, ...(given as Given) };
}

function refuseOddCharacter(text: string, where: string): void {
  const odd = describeOddCharacter(text);
  if (odd) throw invalid(`${where} holds ${odd}.`);
}

/** What is nested is not quoted, as it may be too deep to write out. */
function quote(value: unknown): string {
  if (typeof value !== "object" || value === null) return JSON.stringify(value);
  return Array.isArray(value) ? "a list" : "an object";
}

function looseKey(key: string): string {
  return key.toLowerCase().replace(/[\s_-]/g, "");
}
