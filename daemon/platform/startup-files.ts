/**
 * Makes a shell read the files that it reads under sshd, with no input and no output. They are read before the command is
 * parsed and the command is left as typed, so aliases, options, line numbers and signals are as they are over ssh.
 */
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import type { Env, Launch } from "./launch.js";

export interface Startup {
  home: string;
  /** Variables that the files may not change: each is put back as the launch has it, set or not. */
  pinned: string[];
  /** The caller chose the working folder, so a `cd` in the files does not count. */
  isCwdPinned: boolean;
}

/** The statements that a script is made of, in one shell's syntax. */
interface Syntax {
  set(name: string, from: string): string;
  unset(names: string[]): string;
  /** Moves a variable out of the environment, so that nothing which the files start inherits it. */
  hide(name: string): string;
  /** Runs `steps` with no input or output, and `onFailure` if the last of them fails. */
  quietly(steps: string, onFailure: string): string;
}

const POSIX: Syntax = {
  set: (name, from) => `export ${name}="$${from}"`,
  unset: (names) => `unset ${names.join(" ")}`,
  hide: (name) => `typeset +x ${name}`,
  quietly: (steps, onFailure) => `{\n${steps}\n} </dev/null >/dev/null 2>&1 || { ${onFailure}; }`,
};

const FISH: Syntax = {
  set: (name, from) => `set -gx ${name} "$${from}"`,
  unset: (names) => `begin; set -eg ${names.join(" ")}; true; end`,
  hide: (name) => `set -gu ${name} "$${name}"`,
  quietly: (steps, onFailure) => `begin\n${steps}\nend </dev/null >/dev/null 2>&1; or begin; ${onFailure}; end`,
};

const FOLDER = fileURLToPath(new URL("startup", import.meta.url));
const VARIABLE_NAME = /^[A-Za-z_]\w*$/;

const READ_BASH = '. /etc/bash.bashrc; . "$MESH_STARTUP_HOME/.bashrc"';
const READ_ZSH = '. "$MESH_STARTUP_HOME/.zshenv"';
const READ_FISH = [
  "set -p fish_function_path $__fish_config_dir/functions $__fish_sysconf_dir/functions",
  "for file in {$__fish_config_dir,$__fish_sysconf_dir}/conf.d/*.fish; source $file; end; set -e file",
  "source $__fish_sysconf_dir/config.fish",
  "source $__fish_config_dir/config.fish",
].join("\n");

/** The file that sshd's shell would read, by the shell's name. */
export const STARTUP_FILES: Partial<Record<string, string>> = {
  bash: "~/.bashrc",
  zsh: "~/.zshenv",
  fish: "~/.config/fish/config.fish",
};

/** `launch` runs one command and reads no files. It is returned as it is for a shell that is not listed above. */
export function withStartupFiles(launch: Launch, startup: Startup): Launch {
  const { program, args, env } = launch;
  switch (basename(program)) {
    case "bash": {
      // The caller has named a file to read in their place.
      if (env.BASH_ENV !== undefined) return launch;
      const { script, values } = compose(POSIX, `unset BASH_ENV MESH_STARTUP\n${READ_BASH}`, env, startup);
      // bash expands BASH_ENV, so the path itself is kept out of it.
      const hook = { BASH_ENV: "$MESH_STARTUP_FILE", MESH_STARTUP_FILE: join(FOLDER, "bash-env") };
      return { ...launch, env: { ...env, ...values, ...hook, MESH_STARTUP: `unset MESH_STARTUP_FILE\n${script}` } };
    }
    case "zsh": {
      const restore = env.ZDOTDIR === undefined ? "unset ZDOTDIR" : 'ZDOTDIR="$MESH_STARTUP_ZDOTDIR"';
      const read = `${restore}\nunset MESH_STARTUP MESH_STARTUP_ZDOTDIR\n${READ_ZSH}`;
      const { script, values } = compose(POSIX, read, env, startup);
      const hook = { ZDOTDIR: FOLDER, MESH_STARTUP_ZDOTDIR: env.ZDOTDIR ?? "", MESH_STARTUP: script };
      // The first argument is the one that turns the files off.
      return { ...launch, args: args.slice(1), env: { ...env, ...values, ...hook } };
    }
    case "fish": {
      const { script, values } = compose(FISH, READ_FISH, env, startup);
      return { ...launch, args: ["--init-command", script, ...args], env: { ...env, ...values } };
    }
    default:
      return launch;
  }
}

/** Paths and values reach the script as variables, so none is ever quoted, or shown in the list of processes. */
function compose(syntax: Syntax, read: string, env: Env, startup: Startup): { script: string; values: Env } {
  const values: Env = { MESH_STARTUP_HOME: startup.home };
  const restore = startup.pinned
    .filter((name) => VARIABLE_NAME.test(name))
    .map((name, index) => {
      const value = env[name];
      if (value === undefined) return syntax.unset([name]);
      values[`MESH_STARTUP_${index}`] = value;
      // zsh gives up the whole script at a read-only variable, unless it is set in an eval.
      return `eval '${syntax.set(name, `MESH_STARTUP_${index}`)}'`;
    });
  const steps = [
    ...Object.keys(values).map((name) => syntax.hide(name)),
    // The files may name others by a relative path, since sshd starts them in the home folder.
    ...(startup.isCwdPinned ? [syntax.set("MESH_STARTUP_CWD", "PWD"), 'builtin cd "$MESH_STARTUP_HOME"'] : []),
    read,
    ...restore,
    syntax.unset(Object.keys(values)),
    startup.isCwdPinned ? `builtin cd "$MESH_STARTUP_CWD" && ${syntax.unset(["OLDPWD", "MESH_STARTUP_CWD"])}` : "true",
  ];
  const onFailure = 'echo "mesh: The command was not run: $MESH_STARTUP_CWD can no longer be entered." >&2; exit 255';
  return { script: syntax.quietly(steps.join("\n"), onFailure), values };
}
