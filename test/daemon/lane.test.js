import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { Duplex, PassThrough } from "node:stream";
import t from "tap";
import { Identity } from "../../dist/certs/identity.js";
import { Lane } from "../../dist/daemon/net/bulk/lane.js";
import { secure } from "../../dist/daemon/net/bulk/secure.js";
import { Outbox } from "../../dist/daemon/net/outbox.js";
import { writeTicket } from "../../dist/daemon/net/relay/lane-protocol.js";
import { upgradeAtRelay } from "../../dist/daemon/net/relay/request.js";
import { RelayServer } from "../../dist/daemon/net/relay/server.js";
import { TCP_RELAY_LIMITS } from "../../dist/daemon/net/relay/tcp-relay.js";
import { readExactly } from "../../dist/daemon/net/sockets.js";
import { encodeOffsets } from "../../dist/daemon/net/wire.js";
import { freePort } from "../support/machine.js";
import { timed, until } from "../support/wait.js";

const [one, two, three, stranger] = Array.from({ length: 4 }, () => Identity.generate());
const patience = () => AbortSignal.timeout(20_000);
const newToken = () => randomBytes(16).toString("hex");

async function tlsPair(t) {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const client = secure(connect(server.address().port, "127.0.0.1"), "client", one, two.id, patience());
  const [accepted] = await once(server, "connection");
  server.close();
  const ends = await Promise.all([client, secure(accepted, "server", two, one.id, patience())]);
  t.teardown(() => ends.forEach((end) => end.destroy()));
  return ends;
}

function plainPair() {
  const writer = new PassThrough();
  return [writer, Duplex.from({ readable: writer, writable: new PassThrough() }).on("error", () => {})];
}

for (const [kind, makeEnds] of [
  ["a TLS socket", tlsPair],
  ["a plain stream", plainPair],
]) {
  t.test(`${kind} is read whole and in order, from what came with the handshake on`, async (t) => {
    const [writer, socket] = await makeEnds(t);
    const sent = randomBytes(3_000_001);
    writer.write(Buffer.concat([Buffer.alloc(16), encodeOffsets(7), sent.subarray(0, 100)]));
    await readExactly(socket, 16, patience());
    const pieces = [];
    let next = 7;
    const onData = (offset, bytes) => {
      if (offset === next) pieces.push(bytes);
      next += bytes.length;
    };
    const lane = new Lane(socket, new Outbox(), { onData, onSent() {}, onClosed() {} });
    t.teardown(() => lane.close());
    await until("the first bytes", () => next === 7 + 100);
    writer.write(sent.subarray(100));
    await until("every byte", () => next >= 7 + sent.length);
    t.ok(Buffer.concat(pieces).equals(sent));
  });
}

async function startJunction(t, guestBytesPerSec = 100e6) {
  const members = new Set([one.id, two.id, three.id]);
  const everAdmitted = new Set(members);
  const port = await freePort();
  const relay = await RelayServer.start(
    { host: "127.0.0.1", port, guestBytesPerSec },
    { isMember: (key) => members.has(key), isRemoved: (key) => everAdmitted.has(key) && !members.has(key) },
  );
  t.teardown(() => relay.close());
  async function enter(self, other, token, alter = (ticket) => ticket) {
    const headers = { connection: "upgrade", upgrade: "mesh-lane" };
    const { response, socket } = await upgradeAtRelay(`http://127.0.0.1:${port}/`, headers, 20_000);
    socket.write(alter(writeTicket(self, other.id, token, response.headers["mesh-challenge"])));
    const isJoined = readExactly(socket, 1, patience()).then(
      () => true,
      () => false,
    );
    return { socket, isJoined };
  }
  return { members, enter };
}

t.test("a relay joins two machines of its fleet, until one is removed", async (t) => {
  const { members, enter } = await startJunction(t);
  const token = newToken();
  const [first, meddler, second] = [
    await enter(one, two, token),
    await enter(three, one, token),
    await enter(two, one, token),
  ];
  t.strictSame([await first.isJoined, await second.isJoined], [true, true]);
  first.socket.write("hello");
  t.equal(String(await readExactly(second.socket, 5, patience())), "hello");
  t.equal(meddler.socket.bytesRead, first.socket.bytesRead - 1, "knowing the token gets a third machine nothing");
  members.delete(two.id);
  await Promise.all([first, second].map(({ socket }) => once(socket.resume(), "close")));
});

t.test("a relay turns away strangers, forged tickets and replayed ones", async (t) => {
  const { enter } = await startJunction(t);
  const token = newToken();
  const waiting = await enter(two, one, token);
  const asOne = (ticket) => Buffer.concat([Buffer.from(one.id, "hex"), ticket.subarray(32)]);
  const attempts = {
    "between strangers": [stranger, Identity.generate(), token],
    "under another's key": [stranger, two, token, asOne],
    "for another challenge": [one, two, token, () => writeTicket(one, two.id, token, newToken())],
  };
  for (const [what, attempt] of Object.entries(attempts))
    t.equal(await (await enter(...attempt)).isJoined, false, what);
  await enter(one, two, token);
  t.equal(await waiting.isJoined, true, "and the true end still gets through");
});

t.test("guests' lanes share the owner's cap, and a guest that nobody meets takes no room", async (t) => {
  const [rate, bytes] = [4e6, 1e6];
  const { enter } = await startJunction(t, rate);
  for (let count = 0; count <= TCP_RELAY_LIMITS.endsPerKey; count++) await enter(stranger, one, newToken());
  const join = async (guest, token = newToken()) => {
    const ends = [await enter(guest, one, token), await enter(one, guest, token)];
    for (const { isJoined } of ends) t.equal(await isJoined, true);
    return ends.map(({ socket }) => socket);
  };
  const [up, down] = [await join(stranger), (await join(Identity.generate())).reverse()];
  const sent = randomBytes(bytes);
  const [ms] = await timed(() =>
    Promise.all(
      [up, down].map(async ([from, to]) => {
        from.write(sent);
        t.ok(sent.equals(await readExactly(to, bytes, patience())));
      }),
    ),
  );
  t.ok(ms >= (2000 * bytes) / rate - 100, `both took ${Math.round(ms)} ms`);
});

t.test("one machine cannot take all of a relay's lanes", async (t) => {
  const { enter } = await startJunction(t);
  const join = async (x, y, token = newToken()) =>
    (await Promise.all([enter(x, y, token), enter(y, x, token)]))[0].isJoined;
  for (let count = 0; count < TCP_RELAY_LIMITS.endsPerKey; count++) await join(one, count % 2 ? two : three);
  const token = newToken();
  await enter(two, one, token);
  t.equal(await (await enter(one, two, token)).isJoined, false);
  t.equal(await join(two, three), true);
});
