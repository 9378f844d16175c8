/**
 * Ends the daemon's commands when the daemon is killed outright. A small shell is told of each process group, and acts
 * when its input ends, which happens however the daemon dies. Nothing waits for it, and nothing is stored.
 * Windows needs none: there each command's job object ends with the daemon.
 */
import { spawn } from "node:child_process";
import type { Writable } from "node:stream";
import { ignore } from "../base/async.js";

/** A group is a variable named for its id, whose value says whether signalling it takes sudo. */
const SCRIPT = `
groups() { set | sed -n "s/^group\\([0-9]*\\)=[^a-z]*\\([a-z]*\\).*/\\1 \\2/p"; }
send() {
  groups | while read -r id how; do
    if [ "$how" = sudo ]; then sudo -n -- /bin/sh -c "kill -s $1 -- -$id"; else kill -s "$1" -- "-$id"; fi
  done
}
trap '[ -z "$(groups)" ] || { send TERM; send CONT; sleep 1; send KILL; }' EXIT
`;

export class Reaper {
  #shell: Writable | undefined;
  /** The line that told of each group, to repeat to a new shell if this one is killed. */
  readonly #groups = new Map<number, string>();

  /** Call the function that this returns once the group's leader has ended, as its id may then be given out again. */
  watch(pid: number, isSudo = false): () => void {
    if (process.platform === "win32") return ignore;
    const line = `group${pid}=${isSudo ? "sudo" : "own"}\n`;
    this.#shell ??= this.#start();
    this.#shell?.write(line);
    this.#groups.set(pid, line);
    return () => {
      this.#groups.delete(pid);
      this.#shell?.write(`unset group${pid}\n`);
    };
  }

  /** Ends the groups that are still watched, as the daemon's death would. */
  stop(): void {
    this.#shell?.end();
  }

  #start(): Writable | undefined {
    try {
      const shell = spawn("/bin/sh", [], {
        argv0: "mesh-reaper",
        env: { PATH: `/usr/bin:/bin:${process.env.PATH ?? ""}` },
        cwd: "/",
        // A signal to the daemon's whole group must not take it too.
        detached: true,
        stdio: ["pipe", "ignore", "ignore"],
      });
      shell.on("error", ignore).once("close", () => (this.#shell = undefined));
      shell.stdin.on("error", ignore).write(SCRIPT + [...this.#groups.values()].join(""));
      return shell.stdin;
    } catch {
      // The machine is short of processes or descriptors. The command has started, and the next one tries again.
      return undefined;
    }
  }
}
