// Streams across outages, with the daemons' real time-outs. The cases mostly wait, so they run side by side.
import { createHash, randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import t from "tap";
import { needsRoot } from "../support/needs.js";
import { sshFrom } from "../support/ssh.js";
import { timed, until } from "../support/wait.js";
import { Lab, startHub, startSites } from "./lab.js";

t.jobs = 3;
const SILENCE_MS = 12_000;
/** tap writes to a test's options, so tests that run side by side cannot share them. */
const needsSsh = () => needsRoot("ip", "nft", "conntrack", "ssh");

/** Feeds random bytes to a child that echoes them by way of the other machine: enough for a lane, and then a trickle. */
function echoThrough(t, name, child) {
  const [sent, back] = [createHash("sha256"), createHash("sha256")];
  const echo = { name, sent: 0, back: 0 };
  const send = (size) => {
    const bytes = randomBytes(size);
    echo.sent += size;
    sent.update(bytes);
    child.stdin.write(bytes);
  };
  child.stdout.on("data", (bytes) => (echo.back += bytes.length) && back.update(bytes));
  send(200_000);
  const trickle = setInterval(send, 250, 2000);
  t.teardown(() => clearInterval(trickle));
  echo.finish = async () => {
    clearInterval(trickle);
    child.stdin.end();
    const { code, stderr } = await child.done;
    t.strictSame(
      [code, stderr, back.digest("hex")],
      [0, "", sent.digest("hex")],
      `${name}: ${echo.back} bytes each way`,
    );
  };
  return echo;
}

async function startEchoes(t, a, b) {
  const server = `net.createServer({ allowHalfOpen: true }, (s) => s.pipe(s)).listen(7007, () => console.log("up"))`;
  await b.spawn([process.execPath, "-e", server]).waitFor(/up/);
  await a.ok("forward", "-f", "b", "7007");
  const client = `process.stdin.pipe(net.connect(7007, "127.0.0.1")).pipe(process.stdout)`;
  const keep = false;
  const echoes = [
    echoThrough(t, "exec", a.start(["exec", "b", "cat"], { keep })),
    echoThrough(t, "forward", a.spawn([process.execPath, "-e", client], { keep })),
    echoThrough(t, "ssh", sshFrom(a).start("ssh", ["b.mesh", "cat"], { keep })),
  ];
  /** Waits until all that has been sent so far has come back. The time is printed for a reader, and not judged. */
  async function flow(when) {
    const marks = echoes.map(({ sent }) => sent);
    const [ms] = await timed(() => until(when, () => echoes.every(({ back }, index) => back >= marks[index])));
    t.pass(`data flows ${when}, in ${Math.round(ms)} ms`);
  }
  await flow("at first");
  return { flow, finish: () => Promise.all(echoes.map((echo) => echo.finish())) };
}

/** Each look starts a process, so it looks only once the link's silence has had time to tell. */
async function untilOffline(from, to) {
  await sleep(SILENCE_MS);
  await from.sees(to.name, { status: "offline" });
}

t.test("outages with a change of address, and either daemon stopped by SIGSTOP", needsSsh(), async (t) => {
  const { lab, a, b } = await startSites(t, "home", "home");
  const { flow, finish } = await startEchoes(t, a, b);
  a.on.become("offline");
  await sleep(8000);
  a.on.become("home");
  await flow("after a short outage");

  a.on.become("offline");
  await untilOffline(b, a);
  t.match(await b.ok("status"), /4 detached streams/);
  lab.roam(a);
  a.on.become("home");
  await flow("on a new link from a new address");

  for (const [stopped, other] of [
    [a, b],
    [b, a],
  ]) {
    process.kill(stopped.daemon.pid, "SIGSTOP");
    await untilOffline(other, stopped);
    process.kill(stopped.daemon.pid, "SIGCONT");
    await flow(`after ${stopped.name} has woken`);
  }
  await finish();
});

t.test("direct to relay and back, and a path that drops UDP packets over 1,100 bytes", needsSsh(), async (t) => {
  const { a, b } = await startSites(t, "narrow", "home");
  await a.sees("b", { path: "direct" });
  const { flow, finish } = await startEchoes(t, a, b);
  a.on.become("noudp");
  await sleep(SILENCE_MS);
  await a.sees("b", { path: "relay" });
  await flow("by the relay");
  a.on.become("home");
  await a.sees("b", { path: "direct" });
  await flow("directly again");
  await finish();

  // So little passes that the link's small packets are not held up behind it.
  const quiet = a.start(["exec", "b", "echo ready; read; head -c 3000 /dev/zero"]);
  await quiet.waitFor(/ready/);
  a.on.become("narrower");
  quiet.stdin.end("\n");
  const { code, bytes } = await quiet.done;
  t.strictSame([code, bytes.length], [0, 3006], "a command in flight goes on by the relay");
});

t.test("at a 600 ms round trip, the first command waits", needsRoot("nft", "vde_switch", "wirefilter"), async (t) => {
  const lab = new Lab(t, { singlePackets: true });
  const on = lab.router("noudp");
  const [hub, a] = await Promise.all([startHub(lab), lab.machine("a", { on }).up()]);
  await hub.admit(a);
  await a.down();
  await lab.delay(on, 300);
  await a.up();
  t.equal(await a.ok("exec", "hub", "echo hello"), "hello");
});
