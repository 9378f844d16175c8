import { once } from "node:events";
import { connect, createServer } from "node:net";
import { text } from "node:stream/consumers";
import t from "tap";
import { exactly } from "../support/exactly.js";
import { IN_PROCESS, override } from "../support/in-process.js";
import { startFleet } from "../support/machine.js";
import { until } from "../support/wait.js";

override(t, { reach: 100, keptForwardRetry: 20, keptForwardRefused: 20 });
const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"], IN_PROCESS);
const server = createServer((socket) => socket.on("error", () => {}).end("hello")).unref();
await once(server.listen(0, "127.0.0.1"), "listening");
const { port } = server.address();

const list = async () => (await laptop.call("GET", "/v1/forwards")).forwards;
const keep = (ports) => laptop.call("POST", "/v1/forwards", { machine: "atlas", keep: true, ...ports });
const greeting = ({ listen }) => text(connect(Number(listen.split(":")[1]), "127.0.0.1"));
const untilAll = (what, check) => until(what, async () => (await list()).every(check));

const local = await laptop.json("forward", "--keep", "atlas", `0:${port}`);
const reverse = await keep({ reverse: true, port: 0, localPort: port });

t.test("kept forwards return with their ids and ports, once their machine does", async (t) => {
  t.equal((await keep({ port })).id, local.id, "asking again adds none");
  await laptop.call("POST", "/v1/forwards", { machine: "atlas", port, localPort: 0 });
  await laptop.down();
  await atlas.down();
  await laptop.up();
  await untilAll("the reason", ({ status, lastError }) => status === "reconnecting" && lastError);
  await atlas.up();
  await untilAll("both to open", ({ status }) => status === "open");
  t.strictSame(await list(), [local, reverse]);
  t.strictSame([await greeting(local), await greeting(reverse)], ["hello", "hello"]);
});

t.test("a block only pauses them", async (t) => {
  await atlas.call("PATCH", "/v1/access/laptop", { blocked: true });
  await untilAll("the refusal", ({ lastError }) => lastError?.code === "blocked");
  await atlas.call("PATCH", "/v1/access/laptop", { blocked: false });
  await untilAll("both to open", ({ status }) => status === "open");
  t.equal(await greeting(local), "hello");
});

t.test("closing one, or removing its machine, ends it for good", async (t) => {
  t.match(await laptop.call("DELETE", `/v1/forwards/${local.id}`), { id: local.id, status: "closed" });
  await t.rejects(greeting(local), { code: exactly("ECONNREFUSED") });
  t.notMatch(laptop.read(".mesh/forwards.json"), local.id);
  await laptop.call("DELETE", "/v1/machines/atlas");
  await until("the other to go", async () => (await list()).length === 0);
  t.strictSame(JSON.parse(laptop.read(".mesh/forwards.json")), { forwards: [] });
});

t.test("a damaged file is named and left alone, and the daemon starts", async (t) => {
  await laptop.down();
  laptop.write(".mesh/forwards.json", "{");
  await laptop.up();
  t.match((await laptop.call("GET", "/v1/machines")).warnings, [/forwards.json is damaged/]);
  t.match(await laptop.error("POST", "/v1/forwards", { machine: "local", port, keep: true }), {
    code: exactly("state_damaged"),
  });
  t.equal(laptop.read(".mesh/forwards.json"), "{");
});
