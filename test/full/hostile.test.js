// A machine whose code we redeemed has no rights here, but we do talk to it. Here it lies.
import { Agent, request } from "node:http";
import { connect } from "node:net";
import fc from "fast-check";
import t from "tap";
import { decodeCode } from "../../dist/certs/codes.js";
import { frameHeader, messageFrame } from "../../dist/daemon/base/frames.js";
import { list } from "../../dist/daemon/features/machines/api.js";
import { altered } from "../parsers/inputs.js";
import { exactly } from "../support/exactly.js";
import { startFleet } from "../support/machine.js";
import { needsLinux } from "../support/needs.js";
import { answerAsDaemon, json, PROTOCOL, startLiar, startRogue, SWITCH } from "../support/rogue.js";
import { holds } from "../support/seed.js";
import { memoryOf, until } from "../support/wait.js";

const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"], { timeouts: { execOverdue: 500 } });
const liar = await startLiar(t, laptop);

t.test("a refused upgrade does not hand the peer the client's connection", async (t) => {
  liar.lie = (stream) => stream.write(json({ error: { code: "blocked", message: "no" } }, 403));
  const { url, token } = laptop.daemon;
  const agent = new Agent({ keepAlive: true, maxSockets: 1 });
  t.teardown(() => agent.destroy());
  const get = (path, headers) =>
    new Promise((resolve) => {
      const options = { agent, headers: { authorization: `Bearer ${token}`, ...headers } };
      request(url + path, options, (response) =>
        resolve(response.toArray().then((chunks) => JSON.parse(chunks.join("")))),
      ).end();
    });
  t.match(await get("/v1/machines/liar/exec/stream", { connection: "upgrade", upgrade: "mesh-stream" }), {
    error: { code: exactly("blocked") },
  });
  t.match(await get("/v1/daemon"), { name: "laptop" });
  await laptop.api("GET", "/v1/machines/liar/anything");
  t.notOk(liar.heard.includes(token));
});

t.test("no lie about a command is taken for success", async (t) => {
  for (const [name, bytes] of Object.entries({
    "an end with no exit": Buffer.from(SWITCH),
    "an exit with no code": Buffer.concat([Buffer.from(SWITCH), messageFrame(21, { status: "exited" })]),
    "a giant message": Buffer.concat([Buffer.from(SWITCH), frameHeader(21, 2 ** 31)]),
    "something that is not HTTP": Buffer.from("\x1b[2J nonsense\r\n\r\n"),
    "a plain 200": Buffer.from(json({ status: "exited", exitCode: 0 })),
  })) {
    liar.lie = (stream) => stream.end(bytes);
    t.match(await laptop.mesh("exec", "liar", "true"), { code: 255, stderr: /^[ -~\n]+$/ }, name);
    const { body } = await laptop.api("POST", "/v1/machines/liar/exec", { command: "true" });
    t.ok(body.status === "unknown" || body.error.code === "bad_reply");
  }
});

t.test("a peer that stalls is given up on at the command's time-out", async (t) => {
  liar.lie = (stream) => stream.write(SWITCH);
  t.match(await laptop.exec("liar", "true", { timeoutSec: 0.1 }), { status: "unknown" });
});

const isWell = async () => (await laptop.exec("atlas", "echo fine")).stdout === "fine\n";

t.test("a reply that is cut short or broken never looks whole", async (t) => {
  const head = (status, length) => `HTTP/1.1 ${status} X\r\nContent-Length: ${length}\r\n\r\n`;
  liar.lie = (stream) => stream.end(`${head(200, 100)}half`);
  await t.rejects(laptop.api("GET", "/v1/machines/liar/files/content?path=x"), { code: exactly("ECONNRESET") });
  const reply = fc.oneof(
    fc.tuple(fc.constantFrom(99, 100, 101, 204, 304, 400, 404, 500, 999), fc.nat(20), fc.string()),
    fc
      .tuple(fc.constantFrom(200, 400, 404), fc.json())
      .map(([status, text]) => [status, Buffer.byteLength(text), text]),
  );
  await holds(
    t,
    "whatever it says of its status is an error that blames it",
    [reply],
    async ([status, length, text]) => {
      liar.lie = (stream) => stream.end(head(status, length) + text);
      const { body } = await laptop.api("GET", "/v1/machines/liar/status");
      await laptop.api("GET", "/v1/machines/liar/jobs").catch(() => {});
      return body.error ? body.error.code === "bad_reply" : body.lastKnown;
    },
    { share: 0.2 },
  );
  t.notMatch(laptop.read(".mesh/logs/daemon.log"), /unexpected failure|request failed/);
});

t.test("hundreds of stalled requests hold up no other, and go with their callers", async (t) => {
  let stalled = 0;
  liar.lie = (stream) => stalled++ % 2 && stream.write("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n{");
  const callers = Array.from({ length: 200 }, () => new AbortController());
  const requests = callers.map(({ signal }) => laptop.api("GET", "/v1/machines/liar/jobs", undefined, { signal }));
  await until("all to arrive", () => stalled >= callers.length);
  t.ok(await isWell());
  for (const caller of callers) caller.abort();
  t.ok((await Promise.allSettled(requests)).every(({ status }) => status === "rejected"));
  await until("the streams to go", async () => (await laptop.call("GET", "/v1/daemon")).openStreams === 0);
});

t.test(
  "a flood of output, of an error's text or of datagrams is bounded, and holds up no other",
  needsLinux,
  async (t) => {
    const before = memoryOf(laptop.daemon.pid, "VmHWM");
    let sent = 0;
    const flood = (opening) => (stream) => {
      const pour = () => stream.destroyed || stream.write(Buffer.alloc(2 ** 20, " "), () => pour((sent += 2 ** 20)));
      stream.write(opening, pour);
    };
    liar.lie = flood("HTTP/1.1 404 X\r\n\r\n");
    t.match(await laptop.error("GET", "/v1/machines/liar/jobs"), {
      code: exactly("bad_reply"),
      message: /over the limit/,
    });

    const streams = [];
    liar.lie = (stream) =>
      streams.push(stream) && flood(Buffer.concat([Buffer.from(SWITCH), frameHeader(1, 2 ** 32 - 1)]))(stream);
    const command = laptop.exec("liar", "true");
    await until("the flood", () => streams.length > 0);
    for (const link of liar.links) for (let i = 0; i < 5000; i++) link.sendDatagram(Buffer.from(`{"roster":"${i}"`));
    t.ok(await isWell());
    await until("200 MB to have gone", () => sent > 200e6, 300_000);
    streams[0].destroy();
    const { status, stdout } = await command;
    t.ok(status === "unknown" && stdout.length <= 2 ** 20);
    const growth = memoryOf(laptop.daemon.pid, "VmHWM") - before;
    t.ok(growth < 100, `the daemon grew by ${Math.round(growth)} MB`);
  },
);

t.test("a worker that lies about where others are does not keep them apart", async (t) => {
  const worker = await startRogue(t);
  const { secret } = decodeCode((await laptop.call("POST", "/v1/invites", { role: "worker" })).code);
  await worker.call(laptop, "POST", "/peer/join", { protocol: PROTOCOL, secret: secret.toString("hex"), name: "w" });
  // Loopback, in spellings that the engine may not take.
  const located = [{ id: atlas.id, addresses: ["[::1%lo]:9", "127.0.0.1:00009"], relayUrl: null }];
  let asked = 0;
  answerAsDaemon(worker, "w").lie = (stream, request) =>
    stream.end(json({ located, asked: (asked += request.includes("/peer/locate")) }));
  const link = await worker.dial(laptop);
  link.trust();
  await worker.ask(link, "POST", "/peer/hello", { protocol: PROTOCOL, instance: "1" });
  await atlas.ok("down");
  await until("the lie to be told", async () => (await laptop.api("GET", "/v1/machines/atlas/jobs")) && asked > 0);
  // Only the laptop's own dial can now bring them together.
  atlas.write(".mesh/peers.json", JSON.stringify({ ...JSON.parse(atlas.read(".mesh/peers.json")), peers: {} }));
  await atlas.up();
  t.ok(await until("atlas to be reached", isWell));
});

t.test("whatever it says in a hello is refused, or can be stored and shown", async (t) => {
  const profile = {
    hostname: "h",
    platform: "linux",
    arch: "x64",
    version: "1",
    gpus: [{ index: 0, model: "m", memoryTotalMiB: 1 }],
  };
  const hello = {
    protocol: PROTOCOL,
    instance: "1",
    profile,
    whereabouts: { addresses: ["127.0.0.1:9"], relayUrl: null },
    admission: [],
  };
  const [link] = liar.links;
  let taken = 0;
  await holds(
    t,
    "and so can a heartbeat",
    [altered(hello), altered({ ping: 1, roster: "r", seenAt: "127.0.0.1:9" })],
    async (said, beat) => {
      // Addresses stay on loopback, whatever is drawn.
      fc.pre(!/\d\.\d+\.\d|https?:|\]:\d/.test(JSON.stringify([said, beat]).replaceAll("127.0.0.1", "")));
      link.sendDatagram(Buffer.from(JSON.stringify(beat).slice(0, 1000)));
      const { body } = await liar.ask(link, "POST", "/peer/hello", said);
      taken += Number("hello" in body);
      list.output.parse(await laptop.call("GET", "/v1/machines"));
      return "hello" in body || ["invalid_argument", "version_mismatch"].includes(body.error.code);
    },
    { share: 0.3 },
  );
  t.ok(taken > 0);
  t.notMatch(laptop.read(".mesh/logs/daemon.log"), /unexpected failure|request failed/);
});

t.test("what it sends unasked is small, few and quickly refused", async (t) => {
  const link = await liar.dial(laptop);
  const reply = await liar.ask(link, "POST", "/peer/hello", { padding: "x".repeat(1_000_000) });
  t.match(reply.body, { error: { code: exactly("too_large") } });
  for (let i = 0; i < 40; i++)
    (await link.open()).write("POST /peer/hello HTTP/1.1\r\nHost: x\r\nContent-Type: a/b\r\nContent-Length: 9\r\n\r\n");
  t.match((await liar.ask(link, "POST", "/peer/hello", {})).body, { error: { code: exactly("rate_limited") } });
  t.equal(await laptop.ok("exec", "local", "echo fine"), "fine");
});

t.test("an upgrade pipelined behind a request is dropped", async (t) => {
  const head = "GET /v1/health HTTP/1.1\r\nHost: localhost\r\n";
  const socket = connect(new URL(laptop.daemon.url).port, "127.0.0.1").on("error", () => {});
  socket.resume().end(`${head}\r\n${head}Connection: upgrade\r\nUpgrade: x\r\n\r\n`);
  await new Promise((resolve) => socket.on("close", resolve));
  t.notMatch(laptop.read(".mesh/logs/daemon.log"), /unexpected failure|request failed/);
});
