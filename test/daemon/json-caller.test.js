// The server here is a stand-in, for replies that a daemon gives only when a peer or the link misbehaves.
import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import fc from "fast-check";
import t from "tap";
import { JsonCaller, ReplyReader } from "../../dist/daemon/client/json-caller.js";
import { until } from "../support/wait.js";

const replies = {
  "/echo": async (request, response) => {
    const body = Buffer.concat(await request.toArray());
    response.writeHead(201, { "content-length": body.length }).end(body);
  },
  "/unstated": (_, response) => response.write("a") && response.end("b"),
  "/cut": (_, response) => response.writeHead(200, { "content-length": 9 }).write("half", () => response.destroy()),
  "/long-error": (_, response) => response.writeHead(500).end(Buffer.alloc(65 * 1024)),
  "/never": () => {},
  "/empty": (_, response) => response.writeHead(204, { "content-length": 9 }).end(),
};
const sockets = new Set();
let connections = 0;
const server = createServer((request, response) => replies[request.url](request, response)).listen(0, "127.0.0.1");
server.on("connection", (socket) => {
  connections++;
  sockets.add(socket.once("close", () => sockets.delete(socket)));
});
await once(server, "listening");
t.teardown(() => server.close().closeAllConnections());

const caller = new JsonCaller(() => ({ url: `http://127.0.0.1:${server.address().port}`, token: "t" }));
const send = async (path, body, signal) => {
  const reply = await caller.send({ method: "POST", path, body, signal });
  return [reply.status, String(reply.body)];
};

t.test("calls in turn share a socket, and calls at once each get their own answer", async (t) => {
  for (const body of ["é😀", "x".repeat(3_000_000)]) t.strictSame(await send("/echo", body), [201, `"${body}"`]);
  t.strictSame(await send("/echo"), [201, ""]);
  t.equal(connections, 1);
  const numbers = Array.from({ length: 30 }, (_, index) => index);
  t.strictSame(
    await Promise.all(numbers.map((number) => send("/echo", number))),
    numbers.map((number) => [201, String(number)]),
  );
  await until("the spare sockets to close", () => sockets.size === 8);
});

t.test("a reply is whole, or a failure", async (t) => {
  t.strictSame(await send("/unstated"), [200, "ab"]);
  t.strictSame(await send("/empty"), [204, ""]);
  await t.rejects(send("/cut"), /cut short/);
  await t.rejects(send("/long-error"), { code: "bad_reply" });
  await t.rejects(send("/never", 1, AbortSignal.abort()), { code: "ABORT_ERR" });
  const [controller, before] = [new AbortController(), once(server, "request")];
  const waiting = send("/never", 1, controller.signal);
  const [{ socket }] = await before;
  controller.abort();
  await t.rejects(waiting, { code: "ABORT_ERR" });
  await until("the server to see it go", () => socket.destroyed);
  t.strictSame(await send("/echo", 1), [201, "1"]);
});

t.test("a reply reads the same however it is split, and no part of it passes for the whole", async (t) => {
  const property = fc.property(fc.uint8Array({ maxLength: 200 }), fc.array(fc.nat(300)), (bytes, cuts) => {
    const body = Buffer.concat([bytes, Buffer.from("\r\n\r\nContent-Length: 1\r\n")]);
    const whole = Buffer.concat([
      Buffer.from(`HTTP/1.1 200 OK\r\ncontent-length: ${body.length}\r\nA: b\r\n\r\n`),
      body,
    ]);
    const ends = [...new Set(cuts.filter((at) => at < whole.length))].sort((x, y) => x - y);
    const reader = new ReplyReader();
    for (const [index, end] of ends.entries()) {
      assert.equal(reader.push(whole.subarray(ends[index - 1] ?? 0, end)), undefined);
      assert.ok(reader.end() instanceof Error);
    }
    assert.deepEqual(reader.push(whole.subarray(ends.at(-1) ?? 0)), { status: 200, body });
  });
  t.doesNotThrow(() => fc.assert(property, { seed: 1, numRuns: 500 }));
  t.match(new ReplyReader().push(Buffer.from("HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nab")), { code: "bad_reply" });
});
