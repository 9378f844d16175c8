// How many keys show at once on a distant machine, beside mosh.
import { setTimeout as sleep } from "node:timers/promises";
import { Keyboard } from "../../test/support/keyboard.js";
import { CLI } from "../../test/support/machine.js";
import { startPair } from "./hosts.mjs";
import { print } from "./measure.mjs";

const DELAY_EACH_WAY_MS = 100;
const AT_ONCE_MS = 10;
/** 80 words a minute. */
const KEY_MS = 150;
/** A person reads the result before typing the next line. */
const READING_MS = 700;
const LINES = [
  "echo the quick brown fox jumps over the lazy dog",
  "ls -ld /usr/share/doc /etc/hosts",
  "grep -c root /etc/passwd",
  "test -d /var/log && echo the folder is there",
];

export async function predict(t) {
  const { lab, a, hub } = await startPair(t, "home");
  hub.write(".bash_profile", "PS1='hub$ '");
  await a.sees("hub", { path: "direct" });
  await lab.delay(a.on, DELAY_EACH_WAY_MS);
  const shares = [];
  for (const words of [
    [process.execPath, CLI, "shell", "hub"],
    ["mosh", "--ssh=ssh -F ssh", "hub"],
  ]) {
    const keyboard = new Keyboard(t, a, words);
    await keyboard.reaches(/hub\$ $/);
    const shell = await shareAtOnce(keyboard);
    keyboard.type("vim -u DEFAULTS +startinsert\r");
    await keyboard.reaches(/^$/);
    shares.push({ shell, editor: await shareAtOnce(keyboard) });
    keyboard.type("\x1b:q!\r");
    await keyboard.reaches(/hub\$ $/);
    keyboard.type("exit\r");
    await sleep(READING_MS);
  }
  const [ours, mosh] = shares;
  const work = `Keys that show within ${AT_ONCE_MS} ms at a round trip of ${2 * DELAY_EACH_WAY_MS} ms`;
  print(`${work}, at a shell prompt, against mosh`, "%", ours.shell, mosh.shell);
  print("The same in vim", "%", ours.editor, mosh.editor);
}

/** Every key of every line counts, the first ones too. */
async function shareAtOnce(keyboard) {
  let count = 0;
  for (const line of LINES) {
    await sleep(READING_MS);
    let typed = keyboard.line;
    for (const key of line) {
      typed += key;
      const pressedAt = performance.now();
      let shownAt = Infinity;
      const look = () => keyboard.line === typed && (shownAt = Math.min(shownAt, performance.now()));
      keyboard.on("change", look).type(key);
      await sleep(KEY_MS);
      keyboard.off("change", look);
      if (shownAt - pressedAt < AT_ONCE_MS) count++;
    }
    keyboard.type("\r");
  }
  return (100 * count) / LINES.join("").length;
}
