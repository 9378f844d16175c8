// What bounds a forward. The rest of its behaviour is in full/forward-commands.test.js.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import t from "tap";
import { MAX_CONNECTIONS } from "../../dist/daemon/features/forwards/frames.js";
import { exactly } from "../support/exactly.js";
import { startMachines } from "../support/machine.js";
import { until } from "../support/wait.js";

const { laptop, friend } = await startMachines(t, ["laptop", "friend"]);
const trust = async (terms) =>
  laptop.call("POST", "/v1/trust", { code: (await friend.call("POST", "/v1/codes", terms)).code });
await trust({});

const list = async () => (await laptop.call("GET", "/v1/forwards")).forwards;
const dial = (port) => connect(port, "127.0.0.1").on("error", () => {});
const failureOf = (socket) => new Promise((resolve) => socket.once("error", ({ code }) => resolve(code)).resume());

/** A forward to a server that holds its connections, and reads them only when told to. */
async function open(t, reverse) {
  const accepted = [];
  const server = createServer({ pauseOnConnect: true }, (socket) => accepted.push(socket.on("error", () => {})));
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  const ports = reverse ? { port: 0, localPort: port } : { port, localPort: 0 };
  const forward = await laptop.call("POST", "/v1/forwards", { machine: "friend", reverse, ...ports });
  t.teardown(async () => {
    await laptop.api("DELETE", `/v1/forwards/${forward.id}`);
    for (const socket of accepted) socket.destroy();
    server.close();
  });
  return { port: reverse ? forward.port : forward.localPort, accepted };
}

for (const reverse of [false, true]) {
  const way = reverse ? "in reverse" : "outward";

  t.test(`${way}, a reader that does not read holds back its writer, and no one else`, async (t) => {
    const [PIECE, PIECES] = [Buffer.alloc(2 ** 20, "x"), 96];
    const { port, accepted } = await open(t, reverse);
    const writer = dial(port);
    let written = 0;
    const pour = () => (written < PIECES ? writer.write(PIECE, () => pour(written++)) : writer.end());
    pour();
    // It has stopped once it gets no further while twenty commands come and go.
    for (let idle = 0, last; idle < 20; last = written) {
      await laptop.exec("friend", "true");
      idle = written === last ? idle + 1 : 0;
    }
    t.ok(written < 64, `${written} MiB fit in the sockets and the stream's window`);
    let received = 0;
    await once(accepted[0].on("data", (chunk) => (received += chunk.length)).resume(), "end");
    t.equal(received, PIECES * PIECE.length);
  });

  t.test(`${way}, a connection past the cap is reset, and there is room again after a close`, async (t) => {
    const { port, accepted } = await open(t, reverse);
    const held = [];
    t.teardown(() => held.forEach((socket) => socket.destroy()));
    while (held.length < MAX_CONNECTIONS) {
      held.push(...Array.from({ length: 64 }, () => dial(port)));
      await until("a batch to arrive", () => accepted.length === held.length);
    }
    t.equal(await failureOf(dial(port)), "ECONNRESET");
    held[0].resetAndDestroy();
    await until("the count to fall", async () => (await list())[0].connections < MAX_CONNECTIONS);
    held.push(dial(port));
    await until("one more to arrive", () => accepted.length === MAX_CONNECTIONS + 1);
  });
}

t.test("forwards, and one caller's listeners, are capped", async (t) => {
  const reverse = { machine: "friend", reverse: true, port: 0, localPort: 1 };
  const opened = await Promise.all(Array.from({ length: 64 }, () => laptop.call("POST", "/v1/forwards", reverse)));
  t.match(await laptop.error("POST", "/v1/forwards", reverse), {
    code: exactly("cap_reached"),
    message: /64 forwards/,
  });
  const listen = `/v1/machines/friend/ports/listen?bind=127.0.0.1&port=0&key=${"0".repeat(32)}`;
  t.match(await laptop.error("GET", listen), { code: exactly("cap_reached"), message: /64 listeners/ });
  for (const { id } of opened) await laptop.call("DELETE", `/v1/forwards/${id}`);
  await until("the streams to go", async () => (await friend.call("GET", "/v1/daemon")).openStreams === 0);
});

t.test("when a guest lapses its connections are reset and its forwards end", async (t) => {
  await trust({ maxSec: 4 });
  const forwards = await Promise.all([open(t, false), open(t, true)]);
  const failures = forwards.map(({ port }) => failureOf(dial(port)));
  await until("both to connect", () => forwards.every(({ accepted }) => accepted.length === 1));
  t.strictSame(await Promise.all(failures), ["ECONNRESET", "ECONNRESET"]);
  await until("both to end", async () => (await list()).length === 0);
  for (const { port } of forwards) t.equal(await failureOf(dial(port)), "ECONNREFUSED");
  t.match(await laptop.error("POST", "/v1/forwards", { machine: "friend", port: 1 }), {
    code: exactly("trust_lapsed"),
  });
});
