/** The environment that the user would have after logging in. It is read once, and again when a profile changes. */
import { stat } from "node:fs/promises";
import { homedir, userInfo } from "node:os";
import { basename, join } from "node:path";
import { within } from "../base/async.js";
import { errnoOf, messageOf, orUndefined } from "../base/errors.js";
import type { Log } from "../base/log.js";
import { singleFlight } from "./disk.js";
import { DUMP_DEADLINE_SEC, dumpEnvironment, type Dump } from "./env-dump.js";
import type { Env, Launch } from "./launch.js";
import { missingLocales, withUtf8 } from "./locale.js";
import { defaultShell, shellInvocation } from "./shell.js";
import { STARTUP_FILES, withStartupFiles } from "./startup-files.js";
import { logonEnvironment, overlayLogon } from "./windows/environment.js";

/** All that a command inherits from the daemon, whose own environment may hold the secrets of whoever started it. */
const INHERITED = /^(LANG|LANGUAGE|LC_[A-Z]+|TZ|TMPDIR|XDG_RUNTIME_DIR)$/;
/** Not PSModulePath: under PowerShell 7 it leads to modules that PowerShell 5.1 cannot load. */
const INHERITED_ON_WINDOWS =
  /^(ALLUSERSPROFILE|(LOCAL)?APPDATA|COM(PUTERNAME|SPEC)|(COMMON)?PROGRAM(DATA|FILES.*|W6432)|HOME(DRIVE|PATH)|NUMBER_OF_PROCESSORS|OS|PATH(EXT)?|PROCESSOR_\w+|PUBLIC|SYSTEM(DRIVE|ROOT)|TE?MP|USER(DOMAIN|NAME|PROFILE)|WINDIR)$/i;
const PROFILE_FILES = [
  ".profile",
  ".bash_profile",
  ".bash_login",
  ".bashrc",
  ".zshenv",
  ".zprofile",
  ".zlogin",
  ".config/fish/config.fish",
];

/** A home folder on a dead mount holds a command up no longer than this. */
const HOME_TIMEOUT_MS = 2000;

/** Something that keeps commands from getting what the user has set up. */
export interface LoginProblem {
  detail: string;
  cure: string;
}

interface Login {
  env: Env;
  /** The shell gets through its start-up files to a command. */
  readsStartupFiles: boolean;
  /** Variables that those files set to a locale which is not installed. */
  badLocales: string[];
  problems: LoginProblem[];
}

export class LoginEnvironment {
  readonly home: string;
  readonly user: string;
  readonly shell: string;
  readonly #profiles: string[];
  /** Every command waits for this, so the calls are made side by side. */
  readonly #statHome = singleFlight(async () => {
    // The dot is found only in a folder that may be entered.
    const [home, ...times] = await Promise.all([`${this.home}/.`, ...this.#profiles].map(changedAt));
    return { times: times.join(), hasHome: home !== undefined };
  });
  /** Whether the home folder could be entered at the last `get`. */
  hasHome = false;
  #login: Promise<Login> | undefined;
  #profileTimes = "";

  constructor(
    private readonly log: Log,
    private readonly daemonEnv: NodeJS.ProcessEnv,
  ) {
    this.home = daemonEnv[process.platform === "win32" ? "USERPROFILE" : "HOME"] || homedir();
    this.#profiles = ["/etc/profile", ...PROFILE_FILES.map((name) => join(this.home, name))];
    // A container may run under a uid that has no account.
    const account = orUndefined(() => userInfo());
    this.user = account?.username ?? process.env.USER ?? String(process.getuid?.());
    this.shell = defaultShell(process.platform, daemonEnv, account?.shell ?? null);
  }

  async get(): Promise<Env> {
    const { env } = await this.#current();
    // Read each time, so that a command finds what the one before it installed.
    return process.platform === "win32" ? overlayLogon(env, orUndefined(logonEnvironment) ?? {}, this.home) : env;
  }

  async problems(): Promise<LoginProblem[]> {
    return (await this.#current()).problems;
  }

  /** Lets a command's shell read what it would under sshd. The variables and the folder that the caller chose win. */
  async withStartupFiles(launch: Launch, chosen: { env?: Env; cwd?: string }): Promise<Launch> {
    const { readsStartupFiles, badLocales } = await (this.#login ?? this.#current());
    if (!readsStartupFiles || launch.program !== this.shell) return launch;
    const pinned = [...badLocales, ...Object.keys(chosen.env ?? {})];
    return withStartupFiles(launch, { home: this.home, pinned, isCwdPinned: chosen.cwd !== undefined });
  }

  /** For programs that mesh itself runs, which may be on the user's PATH or on the daemon's. */
  async forTools(): Promise<Env> {
    const env = await this.get();
    return process.platform === "win32" || !this.daemonEnv.PATH
      ? env
      : { ...env, PATH: `${this.daemonEnv.PATH}:${env.PATH}` };
  }

  async #current(): Promise<Login> {
    const found = await within(HOME_TIMEOUT_MS, this.#statHome());
    this.hasHome = found?.hasHome ?? false;
    const times = found?.times ?? this.#profileTimes;
    if (!this.#login || times !== this.#profileTimes) this.#login = this.#read();
    this.#profileTimes = times;
    return this.#login;
  }

  async #read(): Promise<Login> {
    const env = baseEnvironment(process.platform, this.daemonEnv, this);
    const login: Login = { env, readsStartupFiles: false, badLocales: [], problems: [] };
    if (process.platform === "win32") return login;
    try {
      await this.#readProfile(login);
      await this.#tryStartupFiles(login);
    } catch (error) {
      // The cause may be transient, such as a lack of descriptors, so the next command tries again.
      this.#profileTimes = "";
      login.problems.push({
        detail: `The shell ${this.shell} could not be started: ${errnoOf(error) ?? messageOf(error)}.`,
        cure: "Run mesh down, then: SHELL=/bin/bash mesh up",
      });
    }
    for (const { detail } of login.problems) this.log.warn({ shell: this.shell }, detail);
    return login;
  }

  async #readProfile(login: Login): Promise<void> {
    // csh takes -l only alone; a leading dash in its name asks for the same.
    const isCsh = this.shell.endsWith("csh");
    const launchOf = (command: string): Launch & { argv0?: string } => ({
      program: this.shell,
      argv0: isCsh ? "-csh" : undefined,
      args: [...(isCsh ? [] : ["-l"]), "-c", command],
      env: login.env,
      cwd: this.#startFolder(),
    });
    const dump = await dumpEnvironment(launchOf, { followExec: !isCsh });
    login.problems.push(...problemsOf(dump));
    const found = dump?.env ?? login.env;
    const missing = await missingLocales(found);
    const kept = Object.entries(found).filter(([name]) => !missing.includes(name));
    login.env = withUtf8(process.platform, Object.fromEntries(kept));
  }

  /** A file that exits, or starts another shell, would end every command unrun and perhaps with exit 0. */
  async #tryStartupFiles(login: Login): Promise<void> {
    const file = STARTUP_FILES[basename(this.shell)];
    if (!file) return;
    const launchOf = (command: string): Launch =>
      withStartupFiles(
        { ...shellInvocation(process.platform, this.shell, command), env: login.env, cwd: this.#startFolder() },
        { home: this.home, pinned: [], isCwdPinned: false },
      );
    const dump = await dumpEnvironment(launchOf, { followExec: false });
    if (dump) {
      login.readsStartupFiles = true;
      login.badLocales = await missingLocales(dump.env);
      return;
    }
    login.problems.push({
      detail: `Commands here run without ${file}: it exits, starts another shell, or takes over ${DUMP_DEADLINE_SEC} s.`,
      cure: `In ${file}, do that only when the shell is interactive.`,
    });
  }

  #startFolder(): string {
    return this.hasHome ? this.home : "/";
  }
}

function problemsOf(profile: Dump | undefined): LoginProblem[] {
  if (!profile) {
    const detail =
      "Commands here get a basic environment: the login profile exits, starts a program that is not a shell, " +
      `or takes over ${DUMP_DEADLINE_SEC} s.`;
    return [{ detail, cure: "In the profile, do that only when the shell is interactive." }];
  }
  return profile.notUtf8.map((name) => ({
    detail: `The login profile sets ${name} to bytes that are not UTF-8, which commands here do not get.`,
    cure: "Save the profile as UTF-8.",
  }));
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

async function changedAt(path: string): Promise<number | undefined> {
  return (await stat(path).catch(() => undefined))?.mtimeMs;
}
