import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { CLI, Machine } from "./machine.js";
import { wineFolders, wineVariables } from "./wine.js";

const WINE = process.env.MESH_TEST_WINE;
/** node.exe cannot use a Unix pipe as a standard stream, so Wine's programs write to files. */
const THROUGH_FILES = `
out=$(mktemp -d "$HOME/../out.XXXXXX")
wine "$@" </dev/null >"$out/1" 2>"$out/2"
code=$?
cat "$out/1"; cat "$out/2" >&2; exit $code`;

class NativeMachine extends Machine {
  node = process.execPath;
  cli = CLI;

  /** A path of the test's, as Windows' programs spell it. */
  native(path) {
    return path;
  }

  run(...words) {
    return this.spawn(words, { input: "" }).done;
  }
}

/** Its pids are Wine's own, and mean nothing to the test's process. */
class WineMachine extends Machine {
  node = this.native(join(wineFolders(WINE).programs, "node.exe"));
  cli = this.native(join(wineFolders(WINE).app, "dist/cli/mesh.cjs"));

  constructor(t, name) {
    super(t, name, { env: wineVariables(WINE) });
    this.env.MESH_HOME = this.native(this.meshHome);
    // Wine sets USERPROFILE itself, over what it is given.
    const script = `process.env.USERPROFILE = ${JSON.stringify(this.native(this.home))};`;
    this.preload = this.native(this.write("../profile.cjs", script));
    const wine = (...words) => spawnSync(words[0], words.slice(1), { env: this.env, stdio: "ignore" });
    // The server and Wine's services start now, so that they inherit no test's output.
    wine("wineserver", "--persistent");
    wine("wine", "cmd", "/c", "exit");
    t.teardown(() => void wine("wineserver", "--kill"));
  }

  native(path) {
    return `Z:${path.replaceAll("/", "\\")}`;
  }

  run(...words) {
    return this.spawn(["sh", "-c", THROUGH_FILES, "sh", ...words], { input: "" }).done;
  }

  mesh(...args) {
    return this.run(this.node, "--require", this.preload, this.cli, ...args);
  }

  async kill() {
    await this.run("taskkill", "/F", "/PID", String(this.daemon.pid));
  }
}

/** A machine whose daemon and CLI run on Windows' Node: on Windows itself, or under Wine. */
export const WindowsMachine = WINE ? WineMachine : NativeMachine;
export const isWine = Boolean(WINE);
