import t from "tap";
import { EscapeKeys } from "../../dist/cli/terminal/escape-keys.js";
import { startFleet } from "../support/machine.js";
import { needs } from "../support/needs.js";
import { sitDown } from "../support/tmux.js";
import { until } from "../support/wait.js";

const { laptop, desk, atlas } = await startFleet(t, ["laptop", "desk", "atlas"]);
atlas.write(".bash_profile", "PS1='atlas$ '");
const withTmux = needs("tmux", "vim");

async function openShell(t) {
  const seat = await sitDown(t, laptop);
  await seat.enter(
    'before=$(stty -g); mesh shell atlas; echo "code $?"; [ "$before" = "$(stty -g)" ] && echo restored',
  );
  await seat.shows(/^atlas\$ *$/m);
  return seat;
}

t.test("it feels like ssh", withTmux, async (t) => {
  const seat = await openShell(t);
  await seat.enter("stty size; printf '\\e[31mred é\\e[0m\\n'");
  await seat.shows(/^30 100\nred é$/m);
  t.ok((await seat.screen("-e")).includes("\x1b[31mred é"), "colours");

  await seat.tmux("resize-window", "-x", "90", "-y", "25");
  await until("the new size", async () => (await seat.enter("stty size"), /^25 90$/m.test(await seat.screen())));

  await seat.enter("echo sleep$((1))ng; sleep 300");
  await seat.shows(/sleep1ng/);
  await seat.keys("C-c");
  await seat.enter("vim -u NONE -N note.txt");
  await seat.shows(/^~ *\n~/m);
  await seat.type("ifrom vim\x1b");
  await seat.enter(":wq");
  await until("vim's file", () => atlas.read("note.txt") === "from vim\n");

  await until(
    "vim to leave",
    async () =>
      (await seat.tmux("display", "-p", "#{alternate_on}")).trim() === "0" && /atlas\$\s*$/.test(await seat.screen()),
  );
  await seat.enter("exit 23");
  await seat.shows(/^code 23\nrestored$/m);
  t.strictSame((await laptop.json("terminal", "ls")).sessions, [], "nothing is left behind");
});

t.test("across a daemon's death, no keystroke is lost or doubled", withTmux, async (t) => {
  const seat = await openShell(t);
  await seat.enter("echo re$((4))dy; cat >typed");
  await seat.shows(/re4dy/);
  const lines = Array.from({ length: 60 }, (_, i) => `line ${i}`);
  for (const [index, line] of lines.entries()) {
    await seat.enter(line);
    if (index === 10) await atlas.kill();
    if (index === 20) await seat.shows(/mesh: (No answer from|Lost contact with) atlas/);
    if (index === 25) await atlas.up();
    if (index === 40) await laptop.kill();
    if (index === 45) await seat.shows(/mesh: The daemon here is down \(run mesh up\)/);
    if (index === 50) await laptop.up();
  }
  await seat.keys("C-d");
  await seat.shows(/line 59\natlas\$/);
  t.equal(atlas.read("typed"), `${lines.join("\n")}\n`);
  await until("the notice to go", async () => !/mesh: /.test(await seat.screen()));
  await seat.enter("exit");
  await seat.shows(/^code 0$/m);
});

t.test("detach, attach from elsewhere, and share", withTmux, async (t) => {
  const seat = await openShell(t);
  await seat.enter("vim -u NONE -N");
  await seat.shows(/^~ *\n~/m);
  await seat.type("ikept on screen\r~.");
  const [, id] = await seat.shows(/mesh terminal attach (\S+)\ncode 0\nrestored/);
  t.equal((await seat.tmux("display", "-p", "#{alternate_on}")).trim(), "0", "the local screen is back");

  const second = await sitDown(t, desk);
  for (const viewer of [seat, second]) {
    await viewer.enter(`mesh terminal attach ${id}; echo "left $?"`);
    await viewer.shows(/^kept on screen *\n[^]*INSERT/);
  }
  await second.type("from the desk");
  await seat.shows(/from the desk/);
  await laptop.ok("terminal", "close", id);
  for (const viewer of [seat, second]) await viewer.shows(/left 129/);
});

t.test("a killed CLI restores the local terminal", withTmux, async (t) => {
  const seat = await sitDown(t, laptop);
  await seat.enter(
    `before=$(stty -g); sh -c 'echo $$ >cli; exec mesh exec -t atlas vim -u NONE'; [ "$before" = "$(stty -g)" ] && echo restored`,
  );
  await seat.shows(/^~ *\n~/m);
  process.kill(await laptop.pidFrom("cli"));
  await seat.shows(/^restored$/m);
  t.equal((await seat.tmux("display", "-p", "#{alternate_on}")).trim(), "0");
});

t.test("exec -t gives one command a terminal, and all of its output", async (t) => {
  const result = await laptop.start(["exec", "-t", "atlas", "test -t 0 && seq 200000; exit 5"]).done;
  t.equal(result.code, 5);
  t.ok(result.stdout === Array.from({ length: 200_000 }, (_, i) => `${i + 1}\r\n`).join(""));
  t.match(await laptop.start(["exec", "-t", "--timeout", "1", "atlas", "sleep 300"]).done, {
    code: 124,
    stderr: /timed out/,
  });
  t.match(await laptop.mesh("shell", "--shell", "nosuch", "atlas"), { code: 255, stderr: /no program nosuch/ });
});

t.test("the escape works only at the start of a typed line", async (t) => {
  const typed = (...chunks) => {
    const keys = new EscapeKeys();
    return chunks
      .map((chunk) => keys.filter(Buffer.from(chunk)))
      .map(({ bytes, wantsDetach }) => bytes + (wantsDetach ? "!" : ""))
      .join("");
  };
  t.equal(typed("a\r~", "."), "a\r!");
  t.equal(
    typed("\x1b[13u\x1b[57441;2u\x1b[96;2u\x1b[96;2:3u\x1b[46u"),
    "\x1b[13u\x1b[57441;2u\x1b[96;2:3u!",
    "kitty keys",
  );
  t.equal(typed("a~.\r~/bin\r~~."), "a~.\r~/bin\r~.");
  t.equal(typed("\x1b[200~\r~.\x1b[201~\r~."), "\x1b[200~\r~.\x1b[201~\r!");
});
