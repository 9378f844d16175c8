// One table of behaviours, run against a real sshd and against mesh. Each must give the value that is written here.
import { createHash } from "node:crypto";
import { existsSync, rmSync } from "node:fs";
import { spawn as spawnOnTerminal } from "@lydell/node-pty";
import t from "tap";
import { IN_PROCESS } from "../support/in-process.js";
import { must, startFleet } from "../support/machine.js";
import { needsOnLinux } from "../support/needs.js";
import { bytesFor } from "../support/seed.js";
import { sshFrom } from "../support/ssh.js";
import { startSshd } from "../support/sshd.js";
import { isAlive, until, untilGone } from "../support/wait.js";

const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"], IN_PROCESS);
const DATA = bytesFor("ssh", 12_000_000);
const DATA_SUM = createHash("sha256").update(DATA).digest("hex");
atlas.write("data", DATA);
laptop.write("data", DATA);

const WAIT_FOR_GO = "until [ -e ~/go ]; do sleep 0.05; done";
const go = () => atlas.write("go", "");

/** A shell line, in which `$SSH` and `$HOST` lead to the server, and what it prints. */
const LINES = {
  "output, errors and status": [`$SSH $HOST 'echo a; echo b >&2; exit 3' 2>err; echo $? $(cat err)`, "a\n3 b\n"],
  "a shell that reads its commands": [`echo 'echo $((6*7)); exit 4' | $SSH -T $HOST; echo $?`, "42\n4\n"],
  "death by a signal": [`$SSH $HOST 'kill -BUS $$'; echo $?`, "255\n"],
  "status 128 and up is not a signal": [`$SSH $HOST 'exit 137'; echo $?`, "137\n"],
  "output after the end of input": [`printf abc | $SSH $HOST 'wc -c; echo after' | tr -d ' '`, "3\nafter\n"],
  "input after the end of output": [
    `mkfifo fifo; $ALONE $HOST 'exec >&- 2>&-; cat >~/late' <fifo | { exec 3>fifo; cat; echo late >&3; }; $SSH $HOST cat '~/late'; rm fifo`,
    "late\n",
  ],
  "both outputs, to a slow reader": [
    `$SSH $HOST 'cat ~/data >&2 & cat ~/data' 2>err | { sleep 0.3; cmp - data; } && cmp err data && echo same`,
    "same\n",
  ],
  "input to a slow program": [`$SSH $HOST 'sleep 0.3; sha256sum' <data`, `${DATA_SUM}  -\n`],
  "input flows while output is unread": [
    `{ cat data; touch sent; } | $SSH $HOST 'cat ~/data & cat >/dev/null; wait' | { until [ -e sent ]; do sleep 0.05; done; cmp - data; }; echo $?; rm sent`,
    "0\n",
  ],
  "a reader that leaves": [`$SSH $HOST 'yes; exit $?' | head -1; echo $PIPESTATUS`, "y\n141\n"],
  "a status after the end of output": [`$SSH $HOST 'exec >&- 2>&-; sleep 0.3; exit 6'; echo $?`, "6\n"],
  "input that is never read": [`yes | $SSH $HOST 'echo done'`, "done\n"],
  "a background child's late output": [`$SSH $HOST '(sleep 0.4; echo late) & exit 2'; echo $?`, "late\n2\n"],
  "/dev/stderr and /dev/stdin": [`echo x | $SSH $HOST 'cat /dev/stdin >/dev/stderr' 2>&1`, "x\n"],
  "listed variables, and no others": [
    `$ALONE -o 'SetEnv GIT_PROTOCOL=version=2 LC_X="a b" LD_PRELOAD=x BASH_ENV=x' $HOST 'echo "$GIT_PROTOCOL,$LC_X,$LD_PRELOAD,$BASH_ENV"'`,
    "version=2,a b,,\n",
  ],
  "the connection's addresses": [
    `$SSH $HOST 'echo $SSH_CONNECTION, $SSH_CLIENT, $SSH_TTY$SSH_AUTH_SOCK' | sed -E 's/ [0-9]+( |,)/ N\\1/g; s/ [0-9]+,/ N,/'`,
    "127.0.0.1 N 127.0.0.1 N, 127.0.0.1 N N,\n",
  ],
  "a terminal": [
    `TERM=vt220 $ALONE -tt $HOST '[ $SSH_TTY = $(tty) ] && echo $TERM >&2; exit 5' 2>/dev/null; echo $?`,
    "vt220\r\n5\n",
  ],
  "a terminal loses no output": [
    `$ALONE -tt $HOST 'stty raw; head -c 3000000 ~/data' 2>/dev/null | { sleep 0.4; cmp - <(head -c 3000000 data); }; echo $?`,
    "0\n",
  ],
  "a signal on a terminal": [`$SSH -tt $HOST 'kill -TERM $$' 2>/dev/null; echo $?`, "255\n"],
  "many sessions at once": [`for i in $(seq 30); do $SSH $HOST "echo $i" & done | sort -n | uniq | wc -l`, "30\n"],
  "an unknown subsystem": [`$ALONE -s $HOST nothing 2>/dev/null; echo $?`, "255\n"],
  "the agent": [
    `ssh-agent bash -c 'ssh-add -q key; $ALONE -A $HOST "ssh-add -L | cut -d\\  -f3; ssh-add -T ~/key.pub && stat -c %a \\$(dirname \\$SSH_AUTH_SOCK)"'`,
    "the-key\n700\n",
  ],
  "the agent's socket goes": [
    `s=$(ssh-agent $ALONE -A $HOST 'echo $SSH_AUTH_SOCK'); [ -n "$s" ] && while [ -e $(dirname $s) ]; do sleep 0.05; done; echo $?`,
    "0\n",
  ],
  "rekeying, with aes-gcm": [
    `$ALONE -c aes256-gcm@openssh.com -o RekeyLimit=1M $HOST cat <data | cmp - data; echo $?`,
    "0\n",
  ],
  "rekeying, with aes-ctr": [
    `for m in hmac-sha2-256 hmac-sha2-256-etm@openssh.com; do $ALONE -c aes128-ctr -m $m -o RekeyLimit=2M $HOST cat <data | cmp - data; echo $?; done`,
    "0\n0\n",
  ],
};

/** Each is given the server, and returns what is compared. */
const SCRIPTS = {
  "a nohup child outlives its session": [
    async ({ sh }) => {
      await sh(`$SSH $HOST 'nohup sh -c "${WAIT_FOR_GO}; echo alive >~/out" >/dev/null 2>&1 &' </dev/null`).done;
      go();
      return until("the child", () => atlas.read("out"));
    },
    "alive\n",
  ],
  "a command outlives its client, with its pipes closed": [
    async ({ sh }) => {
      const client = sh(
        `exec $ALONE $HOST 'trap "" PIPE; echo up; cat; while echo; do sleep 0.05; done; echo alive >~/out'`,
      );
      await client.waitFor(/up/);
      client.kill("SIGKILL");
      return until("the command", () => atlas.read("out"));
    },
    "alive\n",
  ],
  "a terminal hangs up when its client goes, and spares nohup": [
    async ({ sh }) => {
      const client = sh(
        `exec $SSH -tt $HOST 'nohup sh -c "echo \\$\\$ >~/out; ${WAIT_FOR_GO}" >/dev/null 2>&1 & echo pid=$$.; sleep 60'`,
      );
      const [, shell] = await client.waitFor(/pid=(\d+)\./);
      const child = await atlas.pidFrom("out");
      client.kill("SIGKILL");
      await untilGone(Number(shell));
      const isSpared = isAlive(child);
      go();
      await untilGone(child);
      return isSpared;
    },
    true,
  ],
  "a terminal's modes, size, resizing and Ctrl-C": [
    async ({ line }) => {
      const remote = `stty -a; trap "stty size" WINCH; trap "exit 9" INT; echo ready; while :; do sleep 0.05; done`;
      const local = `stty erase ^H kill undef quit '#' -echok ixoff; $SSH -t $HOST '${remote}'; echo status=$?`;
      const [program, ...args] = laptop.command(...line(local));
      const terminal = spawnOnTerminal(program, args, { cols: 101, rows: 31 });
      let screen = "";
      terminal.onData((text) => (screen += text));
      await until("the command", () => screen.includes("ready"));
      terminal.resize(120, 40);
      await until("the new size", () => screen.includes("40 120"));
      terminal.write("\x03");
      await until("the exit", () => /status=\d+/.test(screen));
      return screen.match(/rows \d+|columns \d+|\b(erase|kill|quit) = [^;]+|-?echok\b|-?ixoff|status=\d+/g);
    },
    ["rows 31", "columns 101", "quit = #", "erase = ^H", "kill = <undef>", "ixoff", "-echok", "status=9"],
  ],
};

async function runTable(t, words) {
  const host = words.at(-1);
  const alone = `ssh ${words.slice(0, -1).join(" ")}`;
  const socket = laptop.path("master");
  rmSync(socket, { force: true });
  const master = laptop.spawn(["ssh", "-M", "-N", "-S", socket, ...words]);
  t.teardown(() => master.kill());
  await until("the master", () => existsSync(socket));
  const line = (text) => ["env", `SSH=${alone} -S ${socket}`, `ALONE=${alone}`, `HOST=${host}`, "bash", "-c", text];
  const sh = (text) => laptop.spawn(line(text));

  for (const [name, [text, expected]] of Object.entries(LINES)) {
    const { stdout, stderr } = await laptop.spawn(["timeout", "60", ...line(text)], { input: "" }).done;
    t.same({ stdout, stderr }, { stdout: expected, stderr: "" }, name);
  }
  for (const [name, [script, expected]] of Object.entries(SCRIPTS)) {
    for (const file of ["go", "out"]) rmSync(atlas.path(file), { force: true });
    t.strictSame(await script({ sh, line }), expected, name);
  }
  // ssh itself says this of -tt with no terminal.
  t.equal(master.errors().replace(/.*tcgetattr.*\r\n/g, ""), "", "the master had nothing to say");
  master.kill();
  await master.done;
}

t.test("sessions", needsOnLinux("ssh", "sshd", "ssh-agent", "sha256sum", "timeout"), async (t) => {
  await must(laptop, `ssh-keygen -q -t ed25519 -N '' -C the-key -f key; cp key.pub ${atlas.home}`);
  await t.test("on sshd", async (t) => runTable(t, await startSshd(t, atlas, laptop)));
  await t.test("on mesh", (t) => runTable(t, ["-F", sshFrom(laptop).config, "atlas.mesh"]));
});
