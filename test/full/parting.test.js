import t from "tap";
import { startFleet, startMachines } from "../support/machine.js";
import { startLiar } from "../support/rogue.js";
import { until } from "../support/wait.js";

/** Keeps requests in flight until `target` has seen the link go, and returns each different answer that they got. */
async function answersWhileParting(caller, target, closesBefore) {
  const answers = new Set();
  let isOver = false;
  const ask = async (method, path, body) => {
    while (!isOver) {
      const reply = await caller.api(method, `/v1/machines/${target.name}/${path}`, body);
      answers.add(reply.body.error?.code ?? reply.body.status);
    }
  };
  const asking = [1, 2, 3].flatMap(() => [ask("POST", "exec", { command: "true" }), ask("GET", "jobs")]);
  await until("the link to close", () => closesOf(target) > closesBefore).finally(() => (isOver = true));
  await Promise.all(asking);
  return [...answers];
}

const closesOf = (machine) => machine.read(".mesh/logs/daemon.log").split('"disconnected"').length;

t.test("once a friend has ended my access, every request is refused, and none is left unknown", async (t) => {
  const { laptop, pat } = await startMachines(t, ["laptop", "pat"]);
  for (let round = 0; round < 3; round++) {
    await laptop.ok("trust", await pat.ok("code"));
    t.match(await laptop.exec("pat", "true"), { exitCode: 0 });
    const closes = closesOf(pat);
    await pat.call("DELETE", "/v1/machines/laptop");
    t.strictSame(await answersWhileParting(laptop, pat, closes), ["trust_lapsed"]);
  }
});

t.test("so it is for a machine that was removed from its fleet", async (t) => {
  const { atlas, laptop } = await startFleet(t, ["atlas", "laptop"]);
  t.match(await laptop.exec("atlas", "true"), { exitCode: 0 });
  const closes = closesOf(atlas);
  await atlas.call("DELETE", "/v1/machines/laptop");
  t.strictSame(await answersWhileParting(laptop, atlas, closes), ["removed"]);
});

t.test("a peer that parts from every link is not dialled without pause, and its links are closed", async (t) => {
  const { laptop } = await startMachines(t, ["laptop"]);
  const liar = await startLiar(t, laptop);
  const part = (link) => link.sendDatagram(Buffer.from(JSON.stringify({ parting: true })));
  const dialled = [];
  liar.network.on("link", (link) => {
    dialled.push({ link, at: performance.now() });
    link.on("datagram", () => part(link));
  });
  liar.links.forEach(part);
  await until("three more links", () => dialled.length >= 3);
  t.ok(dialled[2].at - dialled[0].at > 1000, "it backs off");
  await until("the first to be closed", () => dialled[0].link.isClosed);
});
