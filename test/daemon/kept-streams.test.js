import t from "tap";
import { frameHeader, messageFrame } from "../../dist/daemon/base/frames.js";
import { ExecFrame, followExec } from "../../dist/daemon/features/exec/frames.js";
import { upgradeOn } from "../../dist/daemon/rpc/call.js";
import { Machine, startFleet } from "../support/machine.js";
import { needsRoot } from "../support/needs.js";
import { identityOf, PROTOCOL, startLiar, startRogue, SWITCH } from "../support/rogue.js";
import { until } from "../support/wait.js";

const { laptop, atlas, byHand } = await startFleet(t, ["laptop", "atlas", "byHand"]);
await byHand.ok("down");
const member = await startRogue(t, identityOf(byHand));
const [KEEP, END] = [messageFrame(ExecFrame.keep), messageFrame(ExecFrame.stdinEnd)];
const start = (command, options) => messageFrame(ExecFrame.start, { command, ...options });

async function openExec(t, rogue = member) {
  const link = await rogue.dial(atlas);
  link.trust();
  await rogue.ask(link, "POST", "/peer/hello", { protocol: PROTOCOL, instance: "1" });
  const stream = await upgradeOn(await link.open(), "/v1/exec/stream", "atlas");
  t.teardown(() => stream.destroy());
  const send = async (...frames) => {
    let [output, isKept] = ["", false];
    stream.write(Buffer.concat(frames));
    const listener = {
      output: (_, bytes) => (output += bytes),
      kept: () => (isKept = true),
      dismissed: () => (output += "dismissed"),
    };
    const { exitCode } = await followExec(stream, "atlas", listener);
    return { exitCode, output, isKept };
  };
  return { stream, send };
}

const trailOf = async (machine, since) =>
  (await atlas.json("audit", "--machine", machine, "--since", since)).entries.filter(({ action }) => action === "exec");

t.test("commands on one stream share nothing, and each is audited alone", async (t) => {
  const since = new Date().toISOString();
  const { stream, send } = await openExec(t);
  const first = start("(sleep 0.3; echo late; touch wrote) & echo $V; exit 3", { cwd: "~", env: { V: "v" } });
  t.strictSame(await send(KEEP, first, END), { exitCode: 3, output: "v\n", isKept: true });
  const second = start("until [ -e wrote ]; do sleep 0.05; done; echo [$V]");
  t.strictSame(await send(KEEP, second, END), { exitCode: 0, output: "[]\n", isKept: true });
  await until("it not to count as a request", async () => (await atlas.call("GET", "/v1/daemon")).openStreams === 0);
  stream.destroy();
  await stream.released;

  const trail = await trailOf("byHand", since);
  t.strictSame(
    trail.map(({ outcome, detail }) => [outcome, detail.cwd, detail.exitCode]),
    [
      ["started", "~", undefined],
      ["exited", "~", 3],
      ["started", undefined, undefined],
      ["exited", undefined, 0],
    ],
  );
  t.equal(new Set(trail.map(({ request }) => request)).size, 2);
});

t.test("a stream is not kept unasked, with input still to come, or for a guest", async (t) => {
  t.notOk((await (await openExec(t)).send(start("true"), END)).isKept);
  t.notOk(
    (await (await openExec(t)).send(KEEP, start("true"), frameHeader(ExecFrame.stdin, 1), Buffer.from("x"))).isKept,
  );

  const friend = await new Machine(t, "friend").up();
  await friend.ok("trust", await atlas.ok("code"));
  await friend.ok("down");
  const guest = await openExec(t, await startRogue(t, identityOf(friend)));
  t.strictSame(await guest.send(KEEP, start("true"), END), { exitCode: 0, output: "", isKept: false });
});

t.test("a kept stream holds no right that has been taken away", needsRoot(), async (t) => {
  const allow = (...capabilities) => atlas.call("PATCH", "/v1/access/byHand", { capabilities });
  await allow("exec", "elevated");
  t.teardown(() => allow("exec"));
  const { stream, send } = await openExec(t);
  await send(KEEP, start("true", { elevated: true }), END);
  await allow("exec");
  t.has(await send(KEEP, start("true"), END), { isKept: true }, "an earlier command's need does not linger");
  await t.rejects(send(KEEP, start("touch elevated", { elevated: true }), END), { code: "capability_denied" });
  await stream.released;

  const next = await openExec(t);
  await next.send(KEEP, start("true"), END);
  const told = next.send();
  await allow("files.read");
  next.stream.write(Buffer.concat([start("touch revoked"), END]));
  t.strictSame(await told, { exitCode: null, output: "dismissed", isKept: false });
  await next.stream.released;
  t.equal((await laptop.exec("atlas", "ls elevated revoked")).stdout, "");
});

t.test("a caller whose kept stream was cut gets the true answer, and it is audited", async (t) => {
  await laptop.exec("atlas", "true");
  const since = new Date().toISOString();
  await atlas.ok("block", "laptop");
  t.match(await laptop.error("POST", "/v1/machines/atlas/exec", { command: "true" }), { code: "blocked" });
  await atlas.ok("unblock", "laptop");
  t.strictSame(
    (await trailOf("laptop", since)).map(({ outcome }) => outcome),
    ["refused"],
  );
  t.has(await laptop.exec("atlas", "true"), { exitCode: 0 });
  await atlas.ok("down");
  await atlas.up();
  await laptop.sees("atlas");
  t.has(await laptop.exec("atlas", "true"), { exitCode: 0 }, "after a restart too");
});

t.test("a command that crosses the cut is sent again, and runs once", async (t) => {
  await laptop.exec("atlas", "true");
  const { pid } = laptop.daemon;
  process.kill(pid, "SIGSTOP");
  await atlas.ok("block", "laptop");
  await atlas.ok("unblock", "laptop");
  const call = laptop.exec("atlas", "cat >>crossed", { stdin: "ran\n" });
  await atlas.ok("ls");
  process.kill(pid, "SIGCONT");
  t.has(await call, { exitCode: 0 });
  t.equal(atlas.read("crossed"), "ran\n");
});

t.test("a stream whose output is still to be sent is not kept", async (t) => {
  const { stream, send } = await openExec(t);
  const since = new Date().toISOString();
  const result = send(KEEP, start("head -c 400000 /dev/zero"), END);
  stream.pause();
  await until("its end", async () => (await trailOf("byHand", since)).some(({ outcome }) => outcome === "exited"));
  t.ok((await atlas.call("GET", "/v1/daemon")).openStreams > 0);
  stream.resume();
  const { exitCode, isKept, output } = await result;
  t.strictSame([exitCode, isKept, output.length], [0, false, 400_000]);
});

t.test("a caller that hangs up ends a command on a kept stream", async (t) => {
  await laptop.exec("atlas", "true");
  const controller = new AbortController();
  const command = "trap 'touch ended; exit' TERM; sleep 300 & echo $$ >pid; wait";
  const call = laptop.api("POST", "/v1/machines/atlas/exec", { command }, controller);
  await atlas.pidFrom("pid");
  t.equal((await laptop.call("GET", "/v1/daemon")).openStreams > 0, true, "it counts as a request again");
  controller.abort();
  await t.rejects(call);
  await until("it to be ended", () => atlas.read("ended") === "");
});

const EXIT = messageFrame(ExecFrame.exit, { status: "exited", exitCode: 0 });

/** A daemon, and the streams of a stand-in target that answers the commands on each with what `answer` gives. */
async function startCaller(t, patch, answer) {
  const caller = await new Machine(t, "caller").upPatched(...patch);
  const liar = await startLiar(t, caller);
  const streams = [];
  liar.lie = (stream, request) => {
    if (!request.includes("/exec/")) return stream.destroy();
    streams.push(stream.on("data", () => stream.write(Buffer.concat(answer("reused")))));
    stream.write(Buffer.concat([Buffer.from(SWITCH), ...answer("fresh")]));
  };
  return { caller, streams };
}

t.test(
  "a target that falls silent on a kept stream has a deadline, and one that dismisses it is asked once more",
  async (t) => {
    const DISMISSED = messageFrame(ExecFrame.dismissed);
    let answers = { fresh: [KEEP, EXIT], reused: [] };
    const patch = [/UPGRADE_DEADLINE_MS=3e4/, "UPGRADE_DEADLINE_MS=3000"];
    const { caller, streams } = await startCaller(t, patch, (kind) => answers[kind]);
    const outcome = async () => [(await caller.exec("liar", "true")).status, streams.length];
    t.strictSame(
      [await outcome(), await outcome()],
      [
        ["exited", 1],
        ["unknown", 1],
      ],
    );
    answers = { fresh: [KEEP, EXIT], reused: [DISMISSED] };
    t.strictSame(
      [await outcome(), await outcome()],
      [
        ["exited", 2],
        ["exited", 3],
      ],
    );
    answers.reused = [messageFrame(ExecFrame.started), DISMISSED, messageFrame(ExecFrame.error, { code: "internal" })];
    t.strictSame(await outcome(), ["unknown", 3], "not once it has started");
    await outcome();
    answers = { fresh: [DISMISSED], reused: [DISMISSED] };
    t.strictSame(await outcome(), ["unknown", 5], "and not for ever");
  },
);

t.test("the calling daemon reuses a stream only when told, while it is small, and for a while", async (t) => {
  let extra = [];
  const { caller, streams } = await startCaller(t, [/KEPT_WAIT_MS=12e4/, "KEPT_WAIT_MS=4000"], () => [...extra, EXIT]);
  const streamsForThree = async (...frames) => {
    extra = frames;
    const before = streams.length;
    for (let run = 0; run < 3; run++) t.has(await caller.exec("liar", "true"), { exitCode: 0 });
    return streams.length - before;
  };
  t.equal(await streamsForThree(), 3, "an older release does not offer it");
  t.equal(await streamsForThree(frameHeader(ExecFrame.stdout, 50_000), Buffer.alloc(50_000), KEEP), 3);
  t.equal(await streamsForThree(KEEP), 1);
  await until("it to be let go", () => streams.every(({ destroyed }) => destroyed));
});
