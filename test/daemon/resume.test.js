// What the features do while a link is lost, and when it is back.
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import t from "tap";
import { exactly } from "../support/exactly.js";
import { IN_PROCESS, override, unplug } from "../support/in-process.js";
import { allConnected, Machine, startFleet } from "../support/machine.js";
import { needs } from "../support/needs.js";
import { bytesFor } from "../support/seed.js";
import { sitDown } from "../support/tmux.js";
import { isAlive, until, untilGone } from "../support/wait.js";

override(t, { longestRedial: 500, crossedLinks: 1 });
const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"], IN_PROCESS);
const detachedOn = async (machine) => (await machine.call("GET", "/v1/machines/local/status")).detachedStreams;
const untilHeld = (machine, count) =>
  until(`${count} detached`, async () => (await detachedOn(machine)).length === count);
t.beforeEach(() => allConnected([laptop, atlas]));

/** The first line may have been on its way at the cut. */
const SO_FAR = /^(before\n)?$/;
let lastName = 0;
/** A buffered command that runs until `finish` is called. */
async function startCommand(options, from = laptop) {
  const name = `command-${++lastName}`;
  const command = `echo before; echo $$ >>${name}; until [ -e ${name}.go ]; do sleep 0.1; done; echo after; exit 7`;
  const result = from.exec("atlas", command, options);
  return { result, pid: await atlas.pidFrom(name), finish: () => atlas.write(`${name}.go`, "") };
}

t.test("the exit code of a command that ended meanwhile arrives, and only a call that asks waits", async (t) => {
  const [patient, plain] = [await startCommand({ reconnectSec: 60 }), await startCommand()];
  const plugIn = await unplug(laptop);
  t.match(await plain.result, { status: "unknown" });
  await untilGone(plain.pid);
  patient.finish();
  await untilGone(patient.pid);
  t.match(await detachedOn(atlas), [{ machine: "laptop", direction: "in", action: "exec" }]);
  t.match(await laptop.ok("status", "atlas"), /1 detached stream \(exec\), holding .*: the link to atlas was lost/);
  plugIn();
  t.match(await patient.result, { status: "exited", exitCode: 7, stdout: exactly("before\nafter\n") });
  await untilHeld(atlas, 0);
});

t.test("a caller that gives up, or is interrupted, has its work ended at the next meeting", async (t) => {
  const impatient = await startCommand({ reconnectSec: 0.1 });
  const start = (...flags) => laptop.start(["exec", ...flags, "atlas", "echo $$.; exec sleep 300"]);
  const [interrupted, unwaiting] = [start(), start("--reconnect", "0")];
  const pid = Number((await interrupted.waitFor(/(\d+)\./))[1]);
  await unwaiting.waitFor(/\./);
  const plugIn = await unplug(laptop);
  t.match(await unwaiting.done, { code: 255, stderr: /outcome is unknown/ });
  t.match(await impatient.result, { status: "unknown", stdout: SO_FAR });
  interrupted.kill("SIGINT");
  await untilHeld(laptop, 0);
  t.ok(isAlive(pid) && isAlive(impatient.pid), "the target holds both");
  plugIn();
  await Promise.all([untilGone(pid), untilGone(impatient.pid)]);
});

t.test("a command's time-out ends the wait, and a person is told of it once", needs("tmux"), async (t) => {
  const seat = await sitDown(t, laptop);
  await seat.enter("mesh exec --reconnect 1h --timeout 4 atlas 'echo $$ >timed; sleep 300'; echo code=$?");
  const pid = await atlas.pidFrom("timed");
  const plugIn = await unplug(laptop);
  t.ok(
    await seat.shows(
      /\nmesh: Lost contact with atlas; waiting up to 1 hour for it\.\s+mesh: The time-out of 4 s[^]*code=255/,
    ),
  );
  await untilGone(pid);
  await seat.enter("clear; mesh exec atlas true; echo again=$?");
  t.notMatch(
    (await seat.shows(/[^]*is offline[^]*again=255/))[0],
    /waiting/,
    "a machine that is offline is not waited for",
  );
  plugIn();
});

t.test("a block ends a detached stream, and withholds what is waiting", async (t) => {
  const [running, finished] = [await startCommand({ reconnectSec: 60 }), await startCommand({ reconnectSec: 60 })];
  const plugIn = await unplug(laptop);
  finished.finish();
  await untilGone(finished.pid);
  await atlas.call("PATCH", "/v1/access/laptop", { blocked: true });
  await untilGone(running.pid);
  await untilHeld(atlas, 0);
  plugIn();
  for (const { result } of [running, finished]) t.match(await result, { status: "unknown", stdout: SO_FAR });
  await atlas.call("PATCH", "/v1/access/laptop", { blocked: false });
});

t.test("a detached stream does not keep a guest from going idle", async (t) => {
  const guest = await new Machine(t, "guest", IN_PROCESS).up();
  const { code } = await atlas.call("POST", "/v1/codes", { idleSec: 2 });
  await guest.call("POST", "/v1/trust", { code });
  const { result, pid } = await startCommand({ reconnectSec: 3600 }, guest);
  const plugIn = await unplug(guest);
  await untilGone(pid);
  plugIn();
  t.match(await result, { status: "unknown" });
});

t.test("forwarded connections go on, in both directions", async (t) => {
  const server = createServer((socket) => socket.pipe(socket).on("error", () => {})).listen(0, "127.0.0.1");
  t.teardown(() => server.close());
  await once(server, "listening");
  const { port } = server.address();
  const forwards = [
    await laptop.call("POST", "/v1/forwards", { machine: "atlas", port, localPort: 0 }),
    await laptop.call("POST", "/v1/forwards", { machine: "atlas", port: 0, localPort: port, reverse: true }),
  ];
  const sockets = forwards.map(({ listen }) => connect(Number(listen.split(":")[1]), "127.0.0.1"));
  await Promise.all(sockets.map((socket) => socket.write("a") && once(socket, "data")));
  const statuses = async () => (await laptop.call("GET", "/v1/forwards")).forwards.map(({ status }) => status);

  const plugIn = await unplug(laptop);
  const echoes = sockets.map((socket) => socket.end("b").toArray());
  t.strictSame(await statuses(), ["reconnecting", "reconnecting"]);
  plugIn();
  t.strictSame((await Promise.all(echoes)).map(String), ["b", "b"]);
  await until("both to be open", async () => String(await statuses()) === "open,open");
  for (const { id } of forwards) await laptop.call("DELETE", `/v1/forwards/${id}`);
});

t.test("a copy goes on where it was, unless it was told not to wait", async (t) => {
  const bytes = bytesFor("copied", 20_000_000);
  laptop.write("big", bytes);
  const start = (destPath, reconnectSec) =>
    laptop.call("POST", "/v1/transfers", {
      sourceMachine: "local",
      sourcePaths: ["big"],
      destMachine: "atlas",
      destPath,
      reconnectSec,
    });
  const stateOf = ({ transferId }, waitSec = 0) => laptop.call("GET", `/v1/transfers/${transferId}?waitSec=${waitSec}`);
  const [patient, unwaiting] = await Promise.all([start("patient"), start("unwaiting", 0)]);
  const plugIn = await unplug(laptop);
  t.match(await stateOf(unwaiting, 45), { status: "failed" });
  t.match(await stateOf(patient), { status: "running" });
  plugIn();
  t.match(await stateOf(patient, 45), { status: "done", bytesSent: bytes.length });
  t.ok(readFileSync(atlas.path("patient")).equals(bytes));
});

t.test("any call to a machine takes reconnectSec, which is checked and not passed on", async (t) => {
  const path = "/v1/machines/atlas/files/write?reconnectSec=";
  t.match(await laptop.error("POST", `${path}soon`, { path: "x", content: "" }), { message: /reconnectSec/ });
  await laptop.call("POST", `${path}5`, { path: "x", content: "" });
  t.ok(existsSync(atlas.path("x")));
});

t.test("a daemon that restarted during the outage is not waited for", async (t) => {
  const { result, pid } = await startCommand({ reconnectSec: 3600 });
  const plugIn = await unplug(laptop);
  await atlas.down();
  await untilGone(pid);
  await atlas.up();
  plugIn();
  t.match(await result, { status: "unknown" });
});
