// What a key that nobody knows can cost a daemon, over real QUIC.
import t from "tap";
import { Machine, startFleet } from "../support/machine.js";
import { PROTOCOL, startRogue } from "../support/rogue.js";
import { memoryOf, until } from "../support/wait.js";

t.test("a stranger's time is capped", async (t) => {
  const hasty = await new Machine(t, "hasty", { timeouts: { stranger: 500 } }).up();
  const idle = await (await startRogue(t)).dial(hasty);
  await t.resolves(until("the link to be closed", () => idle.isClosed));
});

t.test("a stranger's streams and bytes are capped", async (t) => {
  const atlas = await new Machine(t, "atlas", { timeouts: { stranger: 3_600_000 } }).up();
  const stranger = await startRogue(t);

  const chatty = await stranger.dial(atlas);
  for (let i = 0; i < 3; i++) t.equal((await stranger.ask(chatty, "GET", "/v1/anything")).status, 403);
  await t.rejects(stranger.ask(chatty, "GET", "/v1/anything"));

  const flooding = await stranger.dial(atlas);
  for (let i = 0; i < 2; i++)
    (await flooding.open())
      .resume()
      .write(
        `POST /peer/hello HTTP/1.1\r\nHost: x\r\nContent-Type: a/b\r\nContent-Length: 65000\r\n\r\n${"x".repeat(2_000_000)}`,
      );
  await t.resolves(until("both to be cut off", () => chatty.isClosed && flooding.isClosed));
});

t.test("a flood of strangers neither locks out members nor burns a code", async (t) => {
  const { atlas, laptop } = await startFleet(t, ["atlas", "laptop"]);
  const [code, before] = [await atlas.ok("code"), memoryOf(atlas.daemon.pid)];
  const guess = { protocol: PROTOCOL, secret: "0".repeat(32), name: "x" };
  const flooders = await Promise.all(Array.from({ length: 5 }, () => startRogue(t)));
  const flood = Promise.allSettled(
    Array.from({ length: 300 }, async (_, i) =>
      flooders[i % 5].ask(await flooders[i % 5].dial(atlas), "POST", "/peer/trust", guess),
    ),
  );
  await laptop.kill();
  t.equal(await (await laptop.up()).ok("exec", "atlas", "echo in"), "in");
  const friend = await new Machine(t, "late").up();
  t.equal((await friend.json("trust", code)).name, "atlas");
  t.ok(
    (await flood).some(({ status }) => status === "rejected"),
    "some were turned away",
  );
  t.ok(memoryOf(atlas.daemon.pid) < before + 80);
  const refusals = (await atlas.json("audit", "-n", "10000")).entries.filter(
    ({ detail }) => detail.error === "code_unknown",
  );
  t.ok(refusals.length < 100, `${refusals.length} refusals were recorded`);
});
