// A machine whose code we redeemed has no rights here, but we do talk to it. Here it lies.
import { Agent, request } from "node:http";
import { connect } from "node:net";
import t from "tap";
import { encodeCode } from "../../dist/certs/codes.js";
import { frameHeader, messageFrame } from "../../dist/daemon/api/frames.js";
import { Machine } from "../support/machine.js";
import { PROTOCOL, startRogue } from "../support/rogue.js";
import { timed } from "../support/wait.js";

const laptop = await new Machine(t, "laptop").up();
const liar = await startRogue(t);
const SWITCH = "HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: mesh-stream\r\n\r\n";
const json = (body, status = 200) =>
  `HTTP/1.1 ${status} X\r\nContent-Length: ${Buffer.byteLength(JSON.stringify(body))}\r\n\r\n${JSON.stringify(body)}`;

let heard = "";
let lie = () => {};
liar.network.on("link", (link) =>
  link
    .on("stream", (stream) => {
      stream.on("data", (chunk) => (heard += chunk));
      stream.once("data", (chunk) => {
        if (chunk.includes("/peer/trust")) stream.end(json({ name: "liar", capabilities: ["exec"] }));
        else if (chunk.includes("/peer/hello")) stream.end(json({ hello: { protocol: PROTOCOL, instance: "1" } }));
        else lie(stream);
      });
    })
    .on("datagram", (bytes) => link.sendDatagram(Buffer.from(JSON.stringify({ pong: JSON.parse(bytes).ping })))),
);
const addresses = [`127.0.0.1:${liar.network.port}`];
await laptop.ok(
  "trust",
  encodeCode({ kind: "connection", issuer: liar.id, secret: Buffer.alloc(16), addresses, relayUrl: null }),
);

t.test("a refused upgrade does not hand the peer the client's connection", async (t) => {
  lie = (stream) => stream.write(json({ error: { code: "blocked", message: "no" } }, 403));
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
    error: { code: "blocked" },
  });
  t.match(await get("/v1/daemon"), { name: "laptop" });
  await laptop.api("GET", "/v1/machines/liar/anything");
  t.notOk(heard.includes(token));
});

t.test("no lie about a command is taken for success", async (t) => {
  for (const [name, bytes] of Object.entries({
    "an end with no exit": Buffer.from(SWITCH),
    "an exit with no code": Buffer.concat([Buffer.from(SWITCH), messageFrame(21, { status: "exited" })]),
    "a giant message": Buffer.concat([Buffer.from(SWITCH), frameHeader(21, 2 ** 31)]),
    "something that is not HTTP": Buffer.from("\x1b[2J nonsense\r\n\r\n"),
    "a plain 200": Buffer.from(json({ status: "exited", exitCode: 0 })),
  })) {
    lie = (stream) => stream.end(bytes);
    t.match(await laptop.mesh("exec", "liar", "true"), { code: 255, stderr: /^[ -~\n]+$/ }, name);
    const { body } = await laptop.api("POST", "/v1/machines/liar/exec", { command: "true" });
    t.ok(body.status === "unknown" || body.error.code === "bad_reply");
  }
});

t.test("a peer that stalls is given up on at the command's time-out", async (t) => {
  lie = (stream) => stream.write(SWITCH);
  t.match(await laptop.exec("liar", "true", { timeoutSec: 0.1 }), { status: "unknown" });
});

t.test("what it sends unasked is small, few and quickly refused", async (t) => {
  const link = await liar.dial(laptop);
  const [ms, reply] = await timed(() => liar.ask(link, "POST", "/peer/hello", { padding: "x".repeat(1_000_000) }));
  t.match(reply.body, { error: { code: "too_large" } }, `${ms} ms`);
  for (let i = 0; i < 40; i++)
    (await link.open()).write("POST /peer/hello HTTP/1.1\r\nHost: x\r\nContent-Type: a/b\r\nContent-Length: 9\r\n\r\n");
  t.match((await liar.ask(link, "POST", "/peer/hello", {})).body, { error: { code: "rate_limited" } });
  t.equal(await laptop.ok("exec", "local", "echo fine"), "fine");
});

t.test("an upgrade pipelined behind a request is dropped", async (t) => {
  const head = "GET /v1/health HTTP/1.1\r\nHost: localhost\r\n";
  const socket = connect(new URL(laptop.daemon.url).port, "127.0.0.1").on("error", () => {});
  socket.resume().end(`${head}\r\n${head}Connection: upgrade\r\nUpgrade: x\r\n\r\n`);
  await new Promise((resolve) => socket.on("close", resolve));
  t.notMatch(laptop.read(".mesh/logs/daemon.log"), /unexpected failure|request failed/);
});
