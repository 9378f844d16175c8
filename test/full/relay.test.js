import { randomBytes } from "node:crypto";
import dns from "node:dns/promises";
import { once } from "node:events";
import { syncBuiltinESMExports } from "node:module";
import { connect, createServer } from "node:net";
import fc from "fast-check";
import t from "tap";
import { WebSocket } from "ws";
import { decodeCode, encodeCode } from "../../dist/certs/codes.js";
import { Identity } from "../../dist/certs/identity.js";
import { planRelay } from "../../dist/daemon/features/relay/server/relay-host.js";
import { PublicAddress } from "../../dist/daemon/fleet/presence/public-address.js";
import { PUBLIC_RELAYS } from "../../dist/daemon/net/quic/relays.js";
import { chooseRelays, isPublicRelay, relayForDial, relaysToTry } from "../../dist/daemon/net/relay/choice.js";
import { httpProxyFor } from "../../dist/daemon/net/relay/http-proxy.js";
import { RELAY_LIMITS } from "../../dist/daemon/net/relay/packet-router.js";
import { challengeMessage, parseClientFrame, relayFrame } from "../../dist/daemon/net/relay/protocol.js";
import { RelayServer } from "../../dist/daemon/net/relay/server.js";
import { exactly } from "../support/exactly.js";
import { override } from "../support/in-process.js";
import { freePort, Machine, startFleet } from "../support/machine.js";
import { timed, until } from "../support/wait.js";

t.test("the choice of relays", async (t) => {
  const [own, theirs] = ["http://own:8782/", "http://theirs:8782/"];
  for (const [setting, fleet, expected] of [
    ["auto", [], { usePublic: true, urls: [], isOff: false, mayFallBack: false }],
    ["auto", [own], { usePublic: false, urls: [own], isOff: false, mayFallBack: true }],
    ["fleet", [own], { usePublic: false, urls: [own], isOff: false, mayFallBack: false }],
    ["off", [own], { usePublic: false, urls: [], isOff: true }],
    [theirs, [own], { usePublic: false, urls: [theirs], isOff: false, custom: { quicPort: 7842, token: undefined } }],
  ]) {
    t.strictSame(chooseRelays({ relay: setting }, fleet), expected, `${setting} with ${fleet.length} of its own`);
  }

  t.ok(PUBLIC_RELAYS.length > 0 && PUBLIC_RELAYS.every(isPublicRelay) && !isPublicRelay("https://notiroh.link/"));
  const search = (setting, url) => relaysToTry({ setting, theirs: url, publicRelays: PUBLIC_RELAYS });
  const open = PUBLIC_RELAYS.at(-1);
  t.strictSame(search("auto", open), [open, ...PUBLIC_RELAYS.slice(0, -1)], "a code's public relay is used");
  t.strictSame(search("fleet", open), []);
  t.strictSame(search("off", theirs), []);

  const dialled = (setting, fleet, lastSeenAt, { dials = 20, isFallingBack = false } = {}) => {
    const peer = { setting, theirs: lastSeenAt, publicRelays: PUBLIC_RELAYS, isInFleet: true, isFallingBack };
    const choice = chooseRelays({ relay: setting }, fleet);
    const urls = Array.from({ length: dials }, (_, attempt) => relayForDial({ ...peer, own: choice, attempt }));
    return [...new Set(urls)].sort();
  };
  const everywhere = [own, ...PUBLIC_RELAYS].sort();
  t.strictSame(dialled("auto", [], open), [open], "an offline peer keeps one public relay connected");
  t.strictSame(dialled("auto", [], own), [own, PUBLIC_RELAYS[0]], "peers of a relay that is gone meet at one");
  t.strictSame(dialled("auto", [own], own), [own], "a peer that knows of the fleet's relay is sought only there");
  t.strictSame(dialled("auto", [own], open, { dials: 5 }), [own], "and so is any peer at first");
  t.strictSame(dialled("auto", [own], open), everywhere, "one that missed it is then sought at the public ones");
  t.strictSame(dialled("auto", [own], theirs), [...everywhere, theirs].sort(), "as is one left at an earlier relay");
  t.strictSame(dialled("auto", [own], own, { dials: 5, isFallingBack: true }), everywhere);
  t.strictSame(dialled("fleet", [own], open), [own]);
  t.strictSame(dialled("fleet", [own], theirs), [own, theirs]);
  t.strictSame(dialled("off", [own], own), [null]);
});

t.test("which relays are reached through HTTPS_PROXY", async (t) => {
  const proxyFor = (url, NO_PROXY) => httpProxyFor(url, { HTTPS_PROXY: "proxy:3128", NO_PROXY });
  for (const [url, exceptions] of [
    ["http://127.0.0.1:8782/"],
    ["http://[::1]/"],
    ["https://r.example.com/", "*"],
    ["https://r.example.com/", "other, .Example.com"],
    ["https://r.example.com/", "example.com:443"],
    ["http://10.1.2.3/", "10.0.0.0/8"],
  ])
    t.equal(proxyFor(url, exceptions), undefined, `${url} with ${exceptions}`);
  for (const exceptions of [undefined, "ample.com", "example.com:80", "10.0.0.0/99,,"])
    t.equal(proxyFor("https://r.example.com/", exceptions), "http://proxy:3128");
  t.equal(proxyFor("http://10.1.2.3/", "10.0.0.0/99"), "http://proxy:3128");
});

t.test("MESH_RELAY=fleet refuses a code's public relay, and says why", async (t) => {
  const [me, friend] = await Promise.all([
    new Machine(t, "me", { env: { MESH_RELAY: "fleet" } }).up(),
    new Machine(t, "friend").up(),
  ]);
  const code = { ...decodeCode(await friend.ok("code")), relayUrl: PUBLIC_RELAYS[0] };
  t.match(await me.error("POST", "/v1/trust", { code: encodeCode({ ...code, addresses: [] }) }), {
    code: exactly("relay_refused"),
    message: /public one.*MESH_RELAY=fleet/,
  });
  t.match(
    await me.mesh("trust", encodeCode(code)),
    { code: 0, stderr: /is not used: it is a public one/ },
    "a direct path still works",
  );
});

t.test("start-up, pairing and LAN use do not wait on a relay that never answers", async (t) => {
  const silent = createServer((socket) => socket.on("error", () => {}).resume()).listen(0, "127.0.0.1");
  t.teardown(() => silent.close());
  await once(silent, "listening");
  const env = { MESH_RELAY: `http://127.0.0.1:${silent.address().port}` };
  const { a, b } = await startFleet(t, ["a", "b"], { env });
  t.equal(await a.ok("exec", "b", "pwd"), b.home);
  t.match(await a.mesh("doctor"), { code: 1, stdout: /fail +relay .*did not answer in time/ });
});

t.test("where a relay listens", async (t) => {
  const tls = { certFile: "/c", keyFile: "/k" };
  t.match(planRelay({ url: "http://1.2.3.4:8782" }), { url: "http://1.2.3.4:8782/", host: undefined, port: 8782 });
  t.match(planRelay({ url: "https://r.example.com", ...tls }), { port: 443, tls });
  t.match(planRelay({ url: "https://r.example.com" }), { host: "127.0.0.1", port: 8782 });
  t.match(planRelay({ url: "https://r.example.com", listen: "[::1]:9" }), { host: "::1", port: 9 });
  for (const bad of [
    { url: "host:8782" },
    { url: "http://h/path" },
    { url: "http://0.0.0.0" },
    { url: "http://h", ...tls },
    { url: "http://h", listen: "h" },
  ]) {
    t.throws(() => planRelay(bad), { code: exactly("invalid_argument") });
  }
});

async function startRelay(t, members, guestBytesPerSec = 100e6) {
  const port = await freePort();
  const relay = await RelayServer.start(
    { host: "127.0.0.1", port, guestBytesPerSec },
    { isMember: (key) => members.some(({ id }) => id === key), isRemoved: () => false },
  );
  t.teardown(() => relay.close());
  return { port, relay };
}

async function join(port, identity, signer = identity) {
  const socket = new WebSocket(`ws://127.0.0.1:${port}/relay`, "iroh-relay-v2").on("error", () => {});
  const frames = [];
  socket.on("message", (frame) => frames.push(frame));
  const [challenge] = await once(socket, "message");
  socket.send(relayFrame(1, Buffer.from(identity.id, "hex"), 64, signer.sign(challengeMessage(challenge.subarray(1)))));
  const [[verdict]] = await once(socket, "message");
  const ofType = (type) => frames.filter(([first]) => first === type);
  return {
    socket,
    verdict,
    ofType,
    packets: () => ofType(6).map((frame) => frame.subarray(34).toString()),
    send: (to, text) => socket.send(relayFrame(4, Buffer.from(to.id, "hex"), 0, Buffer.from(text))),
    /** Resolves once the relay has dealt with all that was sent before. */
    async settle() {
      const seen = ofType(10).length;
      await until("a pong", () => ofType(10).length > seen || socket.send(relayFrame(9, randomBytes(8))));
    },
  };
}

const [member, member2, friend, other] = Array.from({ length: 4 }, () => Identity.generate());

t.test("it checks keys, and passes packets only where one end is in the roster", async (t) => {
  const members = [member];
  const { port } = await startRelay(t, members);
  t.equal((await join(port, member, friend)).verdict, 3, "a wrong signature is denied");
  const [m, f, o] = [await join(port, member), await join(port, friend), await join(port, other)];
  f.send(other, "between strangers");
  f.send(member, "to a member");
  m.send(friend, "from a member");
  for (const client of [f, m, f, o]) await client.settle();
  members.pop();
  m.send(friend, "after removal");
  for (const client of [m, f]) await client.settle();
  t.strictSame([m.packets(), f.packets(), o.packets()], [["to a member"], ["from a member"], []]);
  t.equal(m.ofType(6)[0].toString("hex", 1, 33), friend.id);

  const again = await join(port, member);
  await until("the old connection to be told", () => m.ofType(13).length === 1);
  again.socket.close();
  await until("it to be told again", () => m.ofType(13).length === 2);
  f.socket.close();
  await until("news that the friend has gone", () => m.ofType(8).length === 1);
});

t.test("malformed frames end only their sender's connection", async (t) => {
  const { port } = await startRelay(t, [member]);
  const m = await join(port, member);
  const key = Buffer.from(member.id, "hex");
  for (const frame of [
    Buffer.alloc(0),
    Buffer.of(99),
    relayFrame(4, key),
    relayFrame(5, key, 0, 0, 0, 1),
    relayFrame(4, key, Buffer.alloc(70_000)),
  ]) {
    const { socket } = await join(port, friend);
    socket.send(frame);
    await once(socket, "close");
  }
  await m.settle();
  t.strictSame([...m.ofType(6), ...m.ofType(7)], []);
  fc.assert(
    fc.property(
      fc.nat(14),
      fc.uint8Array({ maxLength: 120, size: "max" }),
      (type, rest) => void parseClientFrame(relayFrame(type, rest)),
    ),
    { seed: 7, numRuns: 2000 },
  );
});

t.test("a slow reader's queue and a stranger's rate are bounded", async (t) => {
  const { port } = await startRelay(t, [member, member2]);
  const [slow, fast, f] = [await join(port, member), await join(port, member2), await join(port, friend)];
  const packet = "x".repeat(60_000);
  slow.socket.pause();
  for (let i = 0; i < 1000; i++) fast.send(member, packet);
  await fast.settle();
  slow.socket.resume();
  await slow.settle();
  t.ok(slow.packets().length > 0 && slow.packets().length < 300, `${slow.packets().length} of 1000 were kept`);

  const [ms] = await timed(async () => {
    for (let i = 0; i < 150; i++) f.send(member2, packet);
    await f.settle();
    await fast.settle();
  });
  t.ok(fast.packets().length * packet.length <= RELAY_LIMITS.strangerBytesPerSec * (1 + ms / 1000));
});

t.test("the cap on guests covers their packets too", async (t) => {
  const { port } = await startRelay(t, [member], 1e6);
  const [m, f] = [await join(port, member), await join(port, friend)];
  const [ms] = await timed(async () => {
    for (let i = 0; i < 100; i++) {
      m.send(friend, "x".repeat(60_000));
      if (i % 10 === 9) await m.settle();
    }
    await f.settle();
  });
  t.ok(f.packets().length > 0 && f.packets().length * 60_000 <= 1e6 * (1 + ms / 1000));
});

t.test("strangers and idle connections cannot crowd out a member", async (t) => {
  const { port, relay } = await startRelay(t, [member]);
  for (let i = 0; i < RELAY_LIMITS.strangers + 20; i++) await join(port, Identity.generate());
  const idle = Array.from({ length: 300 }, () =>
    connect(port, "127.0.0.1")
      .on("error", () => {})
      .resume(),
  );
  await until("the oldest to be dropped", () => idle.filter((socket) => socket.destroyed).length >= 44);
  t.equal((await join(port, member)).verdict, 2);
  t.equal(relay.packetRouter.clientCount, RELAY_LIMITS.strangers + 1);
});

t.test("a relay lasts across restarts, and reaches the roster and invites", async (t) => {
  const { hub, a } = await startFleet(t, ["hub", "a"], { env: { MESH_RELAY: "fleet" } });
  const url = `http://127.0.0.1:${await freePort()}/`;
  t.match(await hub.mesh("relay", "enable", "--url", hub.daemon.url), { code: 1, stderr: /cannot listen on port/ });
  t.match(await hub.ok("relay", "enable", "--url", url, "--guest-rate", "7"), /Guests may use 7 MB\/s/);
  t.strictSame((await a.json("relay", "status")).relays, [{ machine: "hub", url }]);
  t.equal(decodeCode(await a.ok("invite")).relayUrl, url);
  await hub.kill();
  await hub.up();
  await until("both to be clients", async () => (await hub.json("relay", "status")).serving.clients === 2);
  t.equal((await hub.call("POST", "/v1/relay/enable", { url })).serving.guestRate, 7, "the cap is kept");
  t.match(await hub.json("relay", "disable"), { serving: null, relays: { length: 0 } });
});

t.test("the name of the relay that is served here is looked up again", async (t) => {
  const answers = [new Error("no DNS at boot"), "203.0.113.1", new Error("a passing failure"), "203.0.113.2"];
  async function lookup() {
    const address = answers.length > 1 ? answers.shift() : answers[0];
    if (address instanceof Error) throw address;
    return [{ address, family: 4 }];
  }
  t.teardown(syncBuiltinESMExports);
  override(t, { lookup }, dns);
  override(t, { relayLookup: 5 });
  syncBuiltinESMExports();
  const given = [];
  const network = { port: 8781, on() {}, setExternalAddresses: async (addresses) => given.push(addresses) };
  const publicAddress = new PublicAddress({}, { reporters: [], on() {} }, network);
  await publicAddress.declare("http://relay.example.com/");
  await until("the second address", () => given.length >= 3);
  await publicAddress.declare(undefined);
  t.strictSame(given.slice(0, 3), [[], ["203.0.113.1:8781"], ["203.0.113.2:8781"]]);
});
