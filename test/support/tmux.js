import { until } from "./wait.js";

let count = 0;

/** A person's terminal on `machine`, with a shell whose prompt is `here$`. */
export async function sitDown(t, machine, { cols = 100, rows = 30 } = {}) {
  const socket = machine.path(`tmux-${count++}`);
  const tmux = async (...args) =>
    (await machine.spawn(["tmux", "-u", "-f", "/dev/null", "-S", socket, ...args], { input: "" }).done).stdout;
  await tmux("new-session", "-d", "-x", String(cols), "-y", String(rows), "env PS1='here$ ' LANG=C.UTF-8 bash --norc");
  t.teardown(() => tmux("kill-server"));
  const screen = (...flags) => tmux("capture-pane", "-p", "-J", ...flags);
  const seat = {
    tmux,
    screen,
    keys: (...keys) => tmux("send-keys", ...keys),
    type: (text) => tmux("send-keys", "-l", "--", text.replace(/;$/, "\\;")),
    enter: (line) => seat.type(`${line}\r`),
    async shows(pattern, ms) {
      let last;
      return until(pattern, async () => pattern.exec((last = await screen())), ms).catch((error) => {
        throw new Error(`${error.message} on:\n${last.trimEnd()}`);
      });
    },
  };
  await seat.shows(/here\$/);
  return seat;
}
