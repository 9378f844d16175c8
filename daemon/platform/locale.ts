/** Locale variables that work. One that names a missing locale puts a program in the C locale for everything. */
import { execFile } from "node:child_process";
import type { Env } from "./launch.js";

const LOCALE_VARIABLE = /^(LANG|LC_[A-Z]+)$/;
const SETS_ENCODING = /^(LANG|LC_ALL|LC_CTYPE)$/;
const ASCII = /^(ANSI_X3\.4-1968|US-ASCII)$/;
const CHECK_MS = 5000;

/** Drops what asks for another encoding. */
export function withUtf8(platform: NodeJS.Platform, env: Env): Env {
  const kept = Object.entries(env).filter(([name, value]) => !SETS_ENCODING.test(name) || /utf-?8/i.test(value));
  return { LANG: defaultLocale(platform), ...Object.fromEntries(kept) };
}

/** The variables that name a locale which is not installed. */
export async function missingLocales(env: Env): Promise<string[]> {
  const builtIn = ["", "C", "POSIX", defaultLocale(process.platform)];
  const named = Object.entries(env).filter(([name, value]) => LOCALE_VARIABLE.test(name) && !builtIn.includes(value));
  const missing = new Set<string>();
  for (const locale of new Set(named.map(([, value]) => value))) {
    if (ASCII.test(await encodingOf(locale, env))) missing.add(locale);
  }
  return named.filter(([, value]) => missing.has(value)).map(([name]) => name);
}

function defaultLocale(platform: NodeJS.Platform): string {
  return platform === "darwin" ? "en_US.UTF-8" : "C.UTF-8";
}

/** Empty on a system with no `locale` program, such as one with musl, where every name works. */
function encodingOf(locale: string, env: Env): Promise<string> {
  const others = Object.entries(env).filter(([name]) => !LOCALE_VARIABLE.test(name));
  const options = { env: { ...Object.fromEntries(others), LC_CTYPE: locale }, cwd: "/", timeout: CHECK_MS };
  return new Promise((resolve) => execFile("locale", ["charmap"], options, (_error, stdout) => resolve(stdout.trim())));
}
