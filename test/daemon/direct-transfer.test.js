import { randomBytes } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import t from "tap";
import { DaemonClient } from "../../dist/daemon/client/client.js";
import { DirectStreams } from "../../dist/daemon/features/transfers/server/direct.js";
import { exactly } from "../support/exactly.js";
import { IN_PROCESS } from "../support/in-process.js";
import { Machine, startFleet } from "../support/machine.js";
import { until } from "../support/wait.js";

const { laptop, a, b, w1, w2 } = await startFleet(t, ["laptop", "a", "b", "w1:worker", "w2:worker"], IN_PROCESS);
const BIG = randomBytes(6 * 1024 * 1024);
const ALL = ["exec", "terminal", "jobs", "files.read", "files.write"];
for (const machine of [laptop, a, w1]) machine.write("big", BIG);

/** The receiver's latest direct stream: what it has delivered, and a way to stall it half-way. */
const direct = { bytes: 0, stallAt: Infinity };
const { take } = DirectStreams.prototype;
DirectStreams.prototype.take = function (caller, ticket, side) {
  const stream = take.call(this, caller, ticket, side);
  if (side === "source") return stream;
  const [{ stallAt }, { _read }] = [direct, stream];
  Object.assign(direct, { stream, bytes: 0, stallAt: Infinity });
  stream.on("readable", () => {}).on("data", ({ length }) => (direct.bytes += length));
  stream._read = () => direct.bytes < stallAt && _read.call(stream);
  return stream;
};

let copies = 0;
const orders = (from, to, more) => ({
  sourceMachine: from.name,
  sourcePaths: ["big"],
  destMachine: to.name,
  destPath: `copy${++copies}`,
  ...more,
});
const statusOf = ({ transferId }, waitSec, on = laptop) =>
  on.call("GET", `/v1/transfers/${transferId}?waitSec=${waitSec}`);
const copy = async (from, to, more, on = laptop) =>
  statusOf(await on.call("POST", "/v1/transfers", orders(from, to, more)), 45, on);
const arrived = ({ destPath }) => readFileSync(destPath).equals(BIG);
const trail = async (machine) => (await machine.call("GET", "/v1/machines/local/audit/entries?limit=1000")).entries;

async function allow(t, on, who, capabilities) {
  await on.call("PATCH", `/v1/access/${who.name}`, { capabilities });
  t.teardown(() => on.call("PATCH", `/v1/access/${who.name}`, { capabilities: ALL }));
}

async function stalled(from, to) {
  direct.stallAt = BIG.length / 2;
  const transfer = await laptop.call("POST", "/v1/transfers", orders(from, to));
  await until("progress", async () => (await statusOf(transfer, 0)).bytesDone > 0);
  return transfer;
}

t.test("the bytes go directly when either end may drive the other, and otherwise through the caller", async (t) => {
  for (const [from, to, isDirect] of [
    [a, b, true],
    [a, w1, true],
    [w1, a, true],
    [a, a, true],
    [w1, w2, false],
    [laptop, b, false],
  ]) {
    direct.bytes = 0;
    const result = await copy(from, to);
    t.has(result, { status: "done", isDirect }, `${from.name} to ${to.name}`);
    t.ok(arrived(result));
    t.equal(direct.bytes > BIG.length, isDirect);
  }
});

t.test("both trails name the caller, and nobody else", async (t) => {
  const transfersOn = async (machine) => (await trail(machine)).filter(({ action }) => action.startsWith("transfer"));
  for (const machine of [a, b, w1])
    t.strictSame([...new Set((await transfersOn(machine)).map((entry) => entry.machine))], ["laptop"]);
  t.ok((await transfersOn(a)).some(({ action, detail }) => action === "transfer.send" && detail.direct === "b"));
  t.ok((await transfersOn(b)).some(({ action, detail }) => action === "transfer.receive" && detail.direct === "a"));
});

t.test("a move, a sync and a failure", async (t) => {
  a.write("tree/sub/file", "one");
  const tree = { sourcePaths: ["tree"], destPath: "tree" };
  b.write("tree/stale", "");
  t.has(await copy(a, b, { ...tree, sync: { delete: true } }), { status: "done", isDirect: true, deleted: 1 });
  t.has(await copy(b, w2, { ...tree, move: true }), { status: "done", isDirect: true });
  t.strictSame([w2.read("tree/sub/file"), existsSync(b.path("tree"))], ["one", false]);
  for (const from of [a, w1]) {
    const { error } = await copy(from, b, { sourcePaths: ["missing"] });
    t.match(error, { code: exactly("file_not_found"), message: `On ${from.name}:` });
  }
});

t.test("without a shell on the end that drives, the bytes pass through the caller", async (t) => {
  await allow(t, a, laptop, ["files.read", "files.write"]);
  t.has(await copy(a, w2), { status: "done", isDirect: false });
  t.has(await copy(a, b), { status: "done", isDirect: true }, "the other end may still fetch");
  t.notOk((await trail(a)).some(({ outcome }) => outcome === "refused"));
});

t.test("so they do when the other end refuses the one that would drive", async (t) => {
  await allow(t, w2, a, ["files.read"]);
  t.has(await copy(a, w2), { status: "done", isDirect: false });
});

t.test("the caller's own capabilities count at both ends", async (t) => {
  await allow(t, w2, laptop, ["exec", "files.read"]);
  await allow(t, w1, laptop, ["exec", "files.write"]);
  for (const [from, to] of [
    [a, w2],
    [w1, b],
  ]) {
    t.equal((await copy(from, to)).error.code, "capability_denied");
    t.notOk(existsSync(to.path(`copy${copies}`)));
  }
  const scoped = new DaemonClient(laptop.meshHome, { machines: ["a"] });
  await t.rejects(scoped.call("POST /v1/transfers", orders(a, b)), { code: exactly("not_permitted") });
});

t.test("a guest stays in its folder, though the machine that sends for it may write anywhere", async (t) => {
  const guest = await new Machine(t, "guest", IN_PROCESS).up();
  b.write("shared/readme", "");
  const trust = async (host, terms) =>
    guest.call("POST", "/v1/trust", { code: (await host.call("POST", "/v1/codes", terms)).code });
  await trust(a, {});
  await trust(b, { folder: b.path("shared"), allow: ["files.read", "files.write"] });
  await Promise.all([guest.sees("a"), guest.sees("b")]);
  t.has(await copy(a, b, { destPath: b.path("shared/in") }, guest), { status: "done", isDirect: true });
  t.has(await copy(a, b, { destPath: b.path("out") }, guest), { status: "failed", isDirect: true });
  t.notOk(existsSync(b.path("out")));
  b.write("secret", "");
  t.has(await copy(b, a, { sourcePaths: [b.path("secret")] }, guest), { status: "failed", isDirect: true });
});

t.test("cancelling closes the direct stream", async (t) => {
  for (const from of [a, w1]) {
    const { transferId } = await stalled(from, b);
    t.equal((await laptop.call("DELETE", `/v1/transfers/${transferId}`)).status, "cancelled");
    await until("the direct stream to close", () => direct.stream.destroyed);
    t.notOk(existsSync(b.path(`copy${copies}`)));
  }
});

t.test("a caller that loses its right is cut off", async (t) => {
  const transfer = await stalled(a, w2);
  await allow(t, w2, laptop, ["exec"]);
  t.equal((await statusOf(transfer, 45)).error.code, "capability_denied");
});

t.test("when the driving end loses its right, the rest goes through the caller", async (t) => {
  const transfer = await stalled(a, w2);
  await allow(t, w2, a, ["exec"]);
  const result = await statusOf(transfer, 45);
  t.has(result, { status: "done", isDirect: false });
  t.ok(arrived(result));
});
