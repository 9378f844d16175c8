// Predictive echo against real programs. The distance is a proxy between the CLI and its daemon.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import t from "tap";
import { Keyboard } from "../support/keyboard.js";
import { CLI, startMachines } from "../support/machine.js";
import { needs } from "../support/needs.js";
import { sitDown } from "../support/tmux.js";
import { until } from "../support/wait.js";

const EACH_WAY_MS = 60;
/** Several keys to a round trip. */
const KEY_MS = 35;
/** No program prints these by itself. */
const SECRET = [..."αβγδεζηθικλμνξοπ"];

const { atlas } = await startMachines(t, ["atlas"]);
atlas.write(".bash_profile", "PS1='atlas$ ' LANG=C.UTF-8; unset HISTFILE");
atlas.write(".zshrc", "PS1='atlas$ ' RPS1=right LANG=C.UTF-8");

/** Output waits for this, so that whatever shows meanwhile is a prediction. */
let release = Promise.resolve();
const proxy = createServer({ allowHalfOpen: true }, (near) => {
  const far = connect(new URL(atlas.daemon.url).port, "127.0.0.1");
  for (const [from, to] of [
    [near, far],
    [far, near],
  ]) {
    const later = (action) => setTimeout(() => (to === near ? release.then(action) : action()), EACH_WAY_MS);
    from.setNoDelay().on("data", (bytes) => later(() => to.write(bytes)));
    from.on("error", () => {}).on("close", () => later(() => to.destroy()));
  }
});
await once(proxy.listen(0, "127.0.0.1").unref(), "listening");
const url = `http://127.0.0.1:${proxy.address().port}`;
atlas.write("far/daemon.json", JSON.stringify({ ...atlas.daemon, url, folder: undefined }), { mode: 0o600 });

const mesh = (t, ...args) => new Keyboard(t, atlas, [`MESH_HOME=${atlas.path("far")}`, process.execPath, CLI, ...args]);

/** Types with the output held back, and says whether the line shows it. */
async function isPredicted(keyboard, keys, pattern, ms) {
  let open;
  release = new Promise((resolve) => (open = resolve));
  keyboard.type(keys);
  return until(pattern, () => pattern.test(keyboard.line), ms)
    .catch(() => false)
    .finally(open);
}

/** Types a key at a time, until one shows before its echo. */
async function warmUp(keyboard) {
  await until("a prediction", async () => {
    const { length } = keyboard.line;
    const grown = new RegExp(`^.{${length}}x$`);
    const wasPredicted = await isPredicted(keyboard, "x", grown, 300);
    await keyboard.reaches(grown);
    return wasPredicted;
  });
}

t.test("typing shows before its echo", needs("zsh", "vim"), async (t) => {
  const programs = {
    bash: [["shell", "atlas"], /\$ $/],
    zsh: [["shell", "--shell", "zsh", "--predict", "on", "atlas"], /\$ $/],
    sh: [["exec", "-t", "atlas", "PS1='$ ' sh"], /\$ $/],
    vim: [["exec", "-t", "atlas", "vim -u NONE -N '+set ruler' '+normal itext' +startinsert!"], /^text$/],
  };
  for (const [name, [args, ready]] of Object.entries(programs)) {
    const keyboard = mesh(t, ...args);
    await keyboard.reaches(ready);
    await warmUp(keyboard);
    t.ok(await isPredicted(keyboard, "abd\x7fc", /xabc$/), name);
    keyboard.close();
  }
});

t.test("with --predict off it waits", async (t) => {
  const keyboard = mesh(t, "shell", "--predict", "off", "atlas");
  await keyboard.reaches(/\$ $/);
  for (const line of [/ x$/, / xx$/, / xxx$/]) {
    t.notOk(await isPredicted(keyboard, "x", line, 100));
    await keyboard.reaches(line);
  }
});

t.test("in tmux, the screen ends the same with and without it", needs("tmux", "fish"), async (t) => {
  const fish = `"fish -NP -C 'function fish_prompt; printf \\"\\\\e[32mfish> \\"; end; set fish_greeting'"`;
  const keys = [..."echo 'onw", "BSpace", ..."e' three", ...Array(5).fill("Left"), ..."two ", "End"];
  const screens = [];
  for (const when of ["on", "off"]) {
    const seat = await sitDown(t, atlas, { cols: 30, rows: 10 });
    await seat.enter(`clear; MESH_HOME=far mesh exec -t --predict ${when} atlas ${fish}`);
    await seat.shows(/^fish>/m);
    for (const key of [...keys, ..." and past the edge", "Enter"]) await seat.keys(key).then(() => sleep(KEY_MS));
    await seat.shows(/^one two three and past the edge *\nfish>/m);
    screens.push(await seat.tmux("capture-pane", "-p", "-e"));
  }
  t.equal(screens[0], screens[1]);
});

t.test("no character of a password shows unless the far side echoed it", needs("python3"), async (t) => {
  const prompts = {
    "read -s": "read -s word",
    "read -s, after the kernel has echoed the start": "sleep 0.3; read -s word",
    "a prompt that comes before the echo is off": "printf 'Password: '; sleep 0.3; read -s word",
    "getpass(3), as in sudo and ssh": "python3 -c 'import getpass; getpass.getpass()'",
    "stars, as in sudo with pwfeedback":
      'stty -echo; printf "> "; while read -n1 c && [ "$c" ]; do printf "*"; done; stty echo',
    "a line editor with the echo off": "stty -echo; read -ep 'atlas$ ' word; stty echo",
  };
  const keyboard = mesh(t, "shell", "-s", "secrets", "--predict", "on", "atlas");
  await keyboard.reaches(/\$ $/);
  const { id } = (await atlas.json("terminal", "ls")).sessions.find(({ name }) => name === "secrets");
  let after = 0;
  for (const [name, command] of Object.entries(prompts)) {
    await warmUp(keyboard);
    keyboard.output = "";
    for (const key of [..."=1;", command, "; echo END$((1+1))", "\r", ...SECRET]) {
      keyboard.type(key);
      await sleep(KEY_MS);
    }
    // A prompt that is slow to start discards what was typed ahead, Enter included.
    await until("the end", async () => (keyboard.type("\r"), await sleep(200), keyboard.output.includes("END2")));
    await keyboard.reaches(/\$ $/);
    const read = await atlas.call("GET", `/v1/machines/atlas/terminals/${id}/output?view=raw&after=${after}`);
    after = read.lastSequence;
    const lettersIn = (text) => SECRET.filter((letter) => text.includes(letter)).join("");
    t.equal(lettersIn(keyboard.output), lettersIn(read.output), `${name}: "${lettersIn(read.output)}" was echoed`);
  }
});
