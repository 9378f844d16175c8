/** Where each agent client keeps its servers and its skills. */
import { existsSync, readdirSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, join, posix, win32 } from "node:path";
import { MeshError } from "../../daemon/base/errors.js";

export interface Host {
  platform: NodeJS.Platform;
  home: string;
  env: NodeJS.ProcessEnv;
  /** The names in a folder, or none if it is missing. */
  list(folder: string): string[];
}

export interface Client {
  id: string;
  name: string;
  file: string;
  /** The key that holds the servers. */
  section: string;
  /** Whether an entry says `type: "stdio"`. */
  isTyped?: boolean;
  /** A folder that the client makes when it first runs. */
  folder: string;
  program?: string;
  skillFolder?: string;
}

export function thisHost(): Host {
  const list = (folder: string): string[] => (existsSync(folder) ? readdirSync(folder) : []);
  return { platform: process.platform, home: homedir(), env: process.env, list };
}

export function knownClients(host: Host): Client[] {
  const { platform, home, env } = host;
  const paths = platform === "win32" ? win32 : posix;
  const at = (...parts: string[]): string => paths.join(...parts);
  const override = (name: string): string | undefined =>
    env[name] ? paths.resolve(env[name].replace(/^~(?=$|[/\\])/, () => home)) : undefined;

  let settings = override("XDG_CONFIG_HOME") ?? at(home, ".config");
  if (platform === "darwin") settings = at(home, "Library", "Application Support");
  if (platform === "win32") settings = override("APPDATA") ?? at(home, "AppData", "Roaming");

  let desktop = at(settings, "Claude");
  if (platform === "win32") {
    // An MSIX install reads a private copy of AppData.
    const packages = at(override("LOCALAPPDATA") ?? at(home, "AppData", "Local"), "Packages");
    const msix = host.list(packages).find((name) => name.startsWith("Claude_"));
    if (msix) desktop = at(packages, msix, "LocalCache", "Roaming", "Claude");
  }

  const claude = override("CLAUDE_CONFIG_DIR");
  const portable = override("VSCODE_PORTABLE");
  const skillFolder = at(home, ".agents", "skills", "mesh");
  const section = "mcpServers";
  const kept = (folder: string, name: string): Pick<Client, "folder" | "file"> => ({ folder, file: at(folder, name) });
  return [
    {
      id: "claude-code",
      name: "Claude Code",
      folder: claude ?? at(home, ".claude"),
      file: at(claude ?? home, ".claude.json"),
      section,
      isTyped: true,
      program: "claude",
      skillFolder: at(claude ?? at(home, ".claude"), "skills", "mesh"),
    },
    {
      id: "cursor",
      name: "Cursor",
      ...kept(at(home, ".cursor"), "mcp.json"),
      section,
      isTyped: true,
      program: "cursor",
      skillFolder,
    },
    {
      id: "codex",
      name: "Codex",
      ...kept(override("CODEX_HOME") ?? at(home, ".codex"), "config.toml"),
      section: "mcp_servers",
      program: "codex",
      skillFolder,
    },
    { id: "claude-desktop", name: "Claude Desktop", ...kept(desktop, "claude_desktop_config.json"), section },
    {
      id: "vscode",
      name: "VS Code",
      ...kept(portable ? at(portable, "user-data", "User") : at(settings, "Code", "User"), "mcp.json"),
      section: "servers",
      isTyped: true,
      program: "code",
      skillFolder,
    },
    {
      id: "gemini",
      name: "Gemini CLI",
      ...kept(at(override("GEMINI_CLI_HOME") ?? home, ".gemini"), "settings.json"),
      section,
      program: "gemini",
      skillFolder,
    },
  ];
}

export function pickClient(clients: Client[], given: string): Client {
  const loose = (name: string): string => name.toLowerCase().replace(/[\s_-]/g, "");
  const client = clients.find(({ id, name }) => [id, name].map(loose).includes(loose(given)));
  if (client) return client;
  throw new MeshError("invalid_argument", `"${given}" is not a client that mesh knows.`, {
    suggestion: `Choose from ${clients.map(({ id }) => id).join(", ")}. For any other, paste the entry from: mesh mcp print`,
  });
}

/** A client that has never run has no folder yet, so its program counts too. */
export function isPresent({ file, folder, program }: Client): boolean {
  const names = program ? (process.platform === "win32" ? [`${program}.exe`, `${program}.cmd`] : [program]) : [];
  const bins = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  return [file, folder, ...bins.flatMap((bin) => names.map((name) => join(bin, name)))].some((path) =>
    existsSync(path),
  );
}
