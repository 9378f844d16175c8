/** Installing and removing the login service, in the same steps on every system. */
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { homedir, userInfo } from "node:os";
import { dirname, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { MeshError, messageOf } from "../../daemon/base/errors.js";
import { locateDaemon } from "../../daemon/client/client.js";
import { cliScript, ensureDaemon, stableProgram, stopDaemon } from "../../daemon/control.js";
import { launchd } from "./launchd.js";
import { logonTask } from "./logon-task.js";
import { runProgram, type Launch, type Manager } from "./manager.js";
import { systemd } from "./systemd.js";

export interface ServiceStatus {
  file: string;
  installed: boolean;
  enabled: boolean;
  daemon: "service" | "by-hand" | "stopped";
  /** What is left for the user to do. */
  notes: string[];
}

/** The variables that the service keeps from the shell that installed it. Windows gives a task the user's own PATH. */
const SETTINGS = [
  ...["MESH_API_PORT", "MESH_PORT", "MESH_RELAY", "MESH_RELAY_TOKEN", "MESH_RELAY_QUIC_PORT", "MESH_MDNS", "MESH_LANE"],
  ...["HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"],
  ...(process.platform === "win32" ? [] : ["PATH"]),
];
const START_DEADLINE_MS = 20_000;

export class Service {
  readonly #manager: Manager;

  constructor(private readonly home: string) {
    this.#manager = chooseManager(home);
  }

  status(): ServiceStatus {
    const manager = this.#manager;
    const installed = existsSync(manager.file);
    const notes = installed ? [manager.obstacle(), manager.advice?.()] : [];
    return {
      file: manager.file,
      installed,
      enabled: installed && manager.isEnabled(),
      daemon: this.#pid() === undefined ? "stopped" : manager.isRunning() ? "service" : "by-hand",
      notes: notes.filter((note) => note !== undefined),
    };
  }

  /**
   * The stable path must exist. `isUnattended` is for a user who is about to log out: a daemon that was started by hand
   * is then replaced only if the service will outlast the login.
   */
  async install({ isUnattended = false } = {}): Promise<ServiceStatus> {
    const manager = this.#manager;
    this.#write(manager.render(this.#launch()));
    if (manager.obstacle()) return this.status();
    manager.enable();
    if (isUnattended && manager.linger?.() === false) return this.status();
    const earlier = this.#pid();
    try {
      if (earlier !== undefined && !manager.isRunning()) {
        // This command may have come through that daemon, and end with it. A service that is already retrying for the
        // lock then takes over by itself.
        await manager.restart();
        if (this.#pid() === earlier) await stopDaemon(this.home);
      }
      await manager.restart();
      await this.#started(earlier);
    } catch (error) {
      // The daemon may be the only way into this machine.
      const program = stableProgram(this.home);
      if (earlier === undefined || !(await ensureDaemon(this.home, { program }).then(Boolean, () => false)))
        throw error;
      throw new MeshError("service_failed", messageOf(error), {
        suggestion: `mesh is running by hand again. For the cause, see: ${manager.logs}`,
      });
    }
    return this.status();
  }

  async uninstall(): Promise<ServiceStatus> {
    const manager = this.#manager;
    if (existsSync(manager.file)) {
      if (!manager.obstacle()) await manager.disable();
      change(manager.file, () => rmSync(manager.file));
      manager.forget?.();
    }
    return this.status();
  }

  /** Whether the daemon of this state folder is running as the service. */
  runsDaemon(): boolean {
    if (!existsSync(this.#manager.file) || (this.#manager.withWords && !this.#definitions())) return false;
    return this.#manager.isRunning();
  }

  /** Returns once the new daemon is ready. */
  async restart(): Promise<void> {
    const earlier = this.#pid();
    await this.#manager.restart();
    await this.#started(earlier);
  }

  /** Undefined when this state folder has no service. Release 0.3.0 named one copy of mesh and of Node. */
  usesStablePath(): boolean | undefined {
    const definitions = this.#definitions();
    return definitions && definitions.stored === definitions.stable;
  }

  /** Keeps the rest of the definition, and leaves the daemon running. */
  moveToStablePath(): void {
    const definitions = this.#definitions();
    if (!definitions || definitions.stored === definitions.stable) return;
    this.#write(definitions.stable);
    this.#manager.reload?.();
  }

  #definitions(): { stored: string; stable: string } | undefined {
    const manager = this.#manager;
    if (!existsSync(manager.file)) return undefined;
    const stored = readFileSync(manager.file, "utf8");
    const stable = manager.withWords?.(stored, this.home, this.#launch().words);
    return stable === undefined ? undefined : { stored, stable };
  }

  #write(definition: string | Buffer): void {
    const { file } = this.#manager;
    change(file, () => {
      mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
      // Private, since a proxy's URL may hold a password.
      writeFileSync(`${file}.draft`, definition, { mode: 0o600 });
      renameSync(`${file}.draft`, file);
    });
  }

  #launch(): Launch {
    const { node, root } = stableProgram(this.home);
    const authorities = process.env.NODE_EXTRA_CA_CERTS;
    const settings = SETTINGS.flatMap((name) => (process.env[name] ? [[name, process.env[name]] as const] : []));
    return {
      words: [node, cliScript(root), "daemon"],
      env: {
        MESH_HOME: this.home,
        ...Object.fromEntries(settings),
        ...(authorities && { NODE_EXTRA_CA_CERTS: resolve(authorities) }),
      },
    };
  }

  async #started(earlier: number | undefined): Promise<void> {
    for (const deadline = performance.now() + START_DEADLINE_MS; performance.now() < deadline; await sleep(50)) {
      if (![undefined, earlier].includes(this.#pid())) return;
    }
    throw new MeshError("service_failed", `The service's daemon was not ready within ${START_DEADLINE_MS / 1000} s.`, {
      suggestion: `For the cause, run mesh daemon, or see: ${this.#manager.logs}`,
    });
  }

  #pid(): number | undefined {
    try {
      return locateDaemon(this.home).pid;
    } catch (error) {
      if (MeshError.from(error).is("daemon_not_running")) return undefined;
      throw error;
    }
  }
}

function chooseManager(home: string): Manager {
  if (process.platform === "darwin") return launchd(runProgram, homedir(), userInfo().uid);
  if (process.platform !== "win32") return systemd(runProgram, homedir(), process.env.XDG_CONFIG_HOME);
  const user = [process.env.USERDOMAIN, userInfo().username].filter(Boolean).join("\\");
  return logonTask(runProgram, home, user, () => stopDaemon(home));
}

function change(file: string, work: () => void): void {
  try {
    work();
  } catch (error) {
    throw new MeshError("service_failed", `Could not change ${file}: ${messageOf(error)}.`, {
      suggestion: "Check the owner and mode of its folder, then try again.",
    });
  }
}
