import type { Env } from "../launch.js";
import { CreateEnvironmentBlock, DestroyEnvironmentBlock, resultOf, textAt, withOwnToken } from "./api.js";

/** What a new logon would get: the machine's variables and the user's own, as the registry has them now. */
export function logonEnvironment(): Env {
  const block = withOwnToken((token) =>
    resultOf("CreateEnvironmentBlock", (result) => CreateEnvironmentBlock(result, token, 0)),
  );
  const env: Env = {};
  for (let at = block, entry = textAt(at); entry !== ""; entry = textAt((at += BigInt(2 * (entry.length + 1))))) {
    const [, name, value = ""] = /^([^=]+)=(.*)$/s.exec(entry) ?? [];
    if (name) env[name] = value;
  }
  DestroyEnvironmentBlock(block);
  return env;
}

/** Windows ignores the case of a name. Of two spellings the later wins here, where Node would take the first sorted. */
export function withOneSpelling(env: Env): Env {
  return Object.fromEntries(new Map(Object.entries(env).map((entry) => [entry[0].toUpperCase(), entry])).values());
}

/** The logon's variables over the daemon's. The daemon's PATH is kept at the end, since it may be what finds Node. */
export function overlayLogon(daemonEnv: Env, logon: Env, home: string): Env {
  const folders = [logon, daemonEnv].flatMap((env) => pathOf(env).split(";")).filter(Boolean);
  const Path = [...new Map(folders.map((folder) => [folder.toUpperCase(), folder])).values()].join(";");
  return withOneSpelling({ ...daemonEnv, ...logon, Path, USERPROFILE: home });
}

export function pathOf(env: Env): string {
  return Object.entries(env).findLast(([name]) => name.toUpperCase() === "PATH")?.[1] ?? "";
}
