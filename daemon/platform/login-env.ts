/** The environment that the user would have after logging in. It is read once, and again when a profile changes. */
import { spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { statSync } from "node:fs";
import { homedir, userInfo } from "node:os";
import { join } from "node:path";
import { shellQuote } from "../api/text.js";
import type { Log } from "../state/log.js";
import { signalGroup } from "./processes.js";
import { defaultShell } from "./shell.js";

export type Env = Record<string, string>;

/** All that a command inherits from the daemon, whose own environment may hold the secrets of whoever started it. */
const INHERITED = /^(LANG|LANGUAGE|LC_[A-Z]+|TZ|TMPDIR|XDG_RUNTIME_DIR)$/;
const INHERITED_ON_WINDOWS =
  /^(ALLUSERSPROFILE|(LOCAL)?APPDATA|COM(PUTERNAME|SPEC)|(COMMON)?PROGRAM(DATA|FILES.*|W6432)|HOME(DRIVE|PATH)|NUMBER_OF_PROCESSORS|OS|PATH(EXT)?|PROCESSOR_\w+|PSMODULEPATH|PUBLIC|SYSTEM(DRIVE|ROOT)|TE?MP|USER(DOMAIN|NAME|PROFILE)|WINDIR)$/i;
const PROFILE_FILES = [
  ".profile",
  ".bash_profile",
  ".bash_login",
  ".bashrc",
  ".zshenv",
  ".zprofile",
  ".config/fish/config.fish",
];
const PROFILE_DEADLINE_MS = 10_000;
const MAX_DUMP_CHARS = 4 * 1024 * 1024;

export class LoginEnvironment {
  readonly home = homedir();
  readonly user: string;
  readonly shell: string;
  readonly #profiles = ["/etc/profile", ...PROFILE_FILES.map((name) => join(this.home, name))];
  #env: Promise<Env> | undefined;
  #profileTimes = "";

  constructor(private readonly log: Log) {
    const account = accountInfo();
    this.user = account.username;
    this.shell = defaultShell(process.platform, process.env, account.shell);
  }

  get(): Promise<Env> {
    const times = this.#profiles.map(changedAt).join();
    if (!this.#env || times !== this.#profileTimes) this.#env = this.#read();
    this.#profileTimes = times;
    return this.#env;
  }

  /** For programs that mesh itself runs, which may be on the user's PATH or on the daemon's. */
  async forTools(): Promise<Env> {
    const env = await this.get();
    return process.platform === "win32" || !process.env.PATH
      ? env
      : { ...env, PATH: `${process.env.PATH}:${env.PATH}` };
  }

  async #read(): Promise<Env> {
    const base = baseEnvironment(process.platform, process.env, this);
    if (process.platform === "win32") return base;
    const env = await runProfile(this.shell, base, this.home);
    if (!env)
      this.log.warn({ shell: this.shell }, "the login profile did not finish; commands get a basic environment");
    return withUtf8(process.platform, env ?? base);
  }
}

export function baseEnvironment(
  platform: NodeJS.Platform,
  daemonEnv: NodeJS.ProcessEnv,
  { home, user, shell }: { home: string; user: string; shell: string },
): Env {
  const pattern = platform === "win32" ? INHERITED_ON_WINDOWS : INHERITED;
  const inherited = Object.fromEntries(Object.entries(daemonEnv).filter(([name]) => pattern.test(name))) as Env;
  if (platform === "win32") return { ...inherited, PYTHONUTF8: "1" };
  const PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
  return withUtf8(platform, { ...inherited, HOME: home, USER: user, LOGNAME: user, SHELL: shell, PATH });
}

function withUtf8(platform: NodeJS.Platform, env: Env): Env {
  const kept = Object.entries(env).filter(
    ([name, value]) => !/^(LC_ALL|LC_CTYPE|LANG)$/.test(name) || /utf-?8/i.test(value),
  );
  return { LANG: platform === "darwin" ? "en_US.UTF-8" : "C.UTF-8", ...Object.fromEntries(kept) };
}

function runProfile(shell: string, base: Env, home: string): Promise<Env | undefined> {
  // The marks part the dump from the profile's chatter. Older macOS has no `env -0`.
  const mark = randomUUID();
  const script = 'for (const e of Object.entries(process.env)) process.stdout.write(e.join("=") + "\\0")';
  const dump =
    process.platform === "linux" ? "/usr/bin/env -0" : `${shellQuote(process.execPath)} -e ${shellQuote(script)}`;
  // csh takes -l only alone; a leading dash in its name asks for the same.
  const [login, argv0] = shell.endsWith("csh") ? [[], "-csh"] : [["-l"], shell];
  const child = spawn(shell, [...login, "-c", `printf ${mark}; ${dump}; printf ${mark}`], {
    argv0,
    env: base,
    cwd: changedAt(home) ? home : "/",
    detached: true,
    stdio: ["ignore", "pipe", "ignore"],
  });
  return new Promise((resolve) => {
    const finish = (env?: Env): void => {
      clearTimeout(deadline);
      child.stdout.destroy();
      resolve(env);
    };
    const deadline = setTimeout(() => {
      if (child.pid) signalGroup(child.pid, "SIGKILL");
      finish();
    }, PROFILE_DEADLINE_MS);
    let output = "";
    // The second mark ends the wait, since an agent that the profile starts may hold the pipe open for ever.
    child.stdout.setEncoding("utf8").on("data", (text: string) => {
      output = (output + text).slice(-MAX_DUMP_CHARS);
      const [, dumped, after] = output.split(mark);
      if (dumped && after !== undefined) finish(parseDump(dumped));
    });
    child.on("error", () => finish()).on("close", () => finish());
  });
}

function parseDump(dump: string): Env {
  const pairs = dump.split("\0").flatMap((entry) => {
    const [, name = "_", value = ""] = /^([^=]+)=(.*)$/s.exec(entry) ?? [];
    // These describe the shell that made the dump; the last would run a file before every command.
    return /^(_|SHLVL|PWD|OLDPWD|BASH_ENV)$/.test(name) ? [] : [[name, value]];
  });
  return Object.fromEntries(pairs) as Env;
}

function changedAt(path: string): number | undefined {
  try {
    return statSync(path, { throwIfNoEntry: false })?.mtimeMs;
  } catch {
    return undefined;
  }
}

function accountInfo(): { username: string; shell: string | null } {
  try {
    return userInfo();
  } catch {
    // A container may run under a uid that has no account.
    return { username: process.env.USER ?? String(process.getuid?.()), shell: null };
  }
}
