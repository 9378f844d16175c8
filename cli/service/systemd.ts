import { rmSync } from "node:fs";
import { dirname, isAbsolute, join } from "node:path";
import { must, type Launch, type Manager, type Run } from "./manager.js";

const UNIT = "mesh.service";

export function systemd(run: Run, home: string, configHome = ""): Manager {
  const file = join(isAbsolute(configHome) ? configHome : join(home, ".config"), "systemd", "user", UNIT);
  const ask = (...args: string[]): ReturnType<Run> => run("systemctl", "--user", ...args);
  const change = (...args: string[]): void => must(run, "systemctl", "--user", ...args);
  const user = String(process.getuid?.());
  const isLingering = (): boolean => run("loginctl", "show-user", user, "--property=Linger").said === "Linger=yes";
  return {
    file,
    logs: "journalctl --user -u mesh",
    render,
    withWords: (unit, meshHome, words) =>
      unit.includes(variable("MESH_HOME", meshHome))
        ? unit.replace(/^ExecStart=.*/m, () => execStart(words))
        : undefined,
    obstacle() {
      const { ok, said } = ask("show", "--property=Version");
      if (ok) return undefined;
      return (
        `systemctl cannot reach a user manager (${said}). From a full login, not su or sudo, run mesh service install ` +
        "again, or: systemctl --user enable --now mesh. Without systemd, have your init system run: mesh daemon"
      );
    },
    isEnabled: () => ask("is-enabled", UNIT).ok,
    isRunning: () => ask("is-active", UNIT).ok,
    enable() {
      change("daemon-reload");
      change("enable", UNIT);
    },
    restart: () => change("restart", UNIT),
    disable: () => change("disable", "--now", UNIT),
    reload: () => void ask("daemon-reload"),
    linger: () => isLingering() || run("loginctl", "--no-ask-password", "enable-linger").ok,
    forget() {
      // Still there when the manager could not be reached.
      rmSync(join(dirname(file), "default.target.wants", UNIT), { force: true });
      ask("daemon-reload");
    },
    advice() {
      if (isLingering()) return;
      return "Lingering is off, so mesh and its jobs end at your last logout. To run from boot: loginctl enable-linger";
    },
  };
}

function render({ words, env }: Launch): string {
  return [
    "# Written by: mesh service install",
    "[Unit]",
    "Description=mesh daemon",
    "StartLimitIntervalSec=0",
    "",
    "[Service]",
    execStart(words),
    ...Object.entries(env).map(([name, value]) => variable(name, value)),
    "Restart=on-failure",
    "RestartSec=5",
    "# Jobs and terminals outlive the daemon, and the daemon a job that runs out of memory.",
    "KillMode=process",
    "OOMPolicy=continue",
    "",
    "[Install]",
    "WantedBy=default.target",
    "",
  ].join("\n");
}

function execStart(words: string[]): string {
  // systemd expands $ in arguments, but neither in the program's path nor in Environment.
  return `ExecStart=${words.map((word, index) => quote(index === 0 ? word : word.replaceAll("$", "$$$$"))).join(" ")}`;
}

function variable(name: string, value: string): string {
  return `Environment=${quote(`${name}=${value}`)}`;
}

function quote(text: string): string {
  const escaped = text.replace(/["\\]/g, "\\$&").replaceAll("%", "%%");
  return `"${escaped.replaceAll("\n", "\\n").replaceAll("\r", "\\r")}"`;
}
