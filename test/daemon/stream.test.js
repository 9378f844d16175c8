import { once } from "node:events";
import { Duplex } from "node:stream";
import { setImmediate as turn } from "node:timers/promises";
import fc from "fast-check";
import t from "tap";
import { FrameDecoder, frameHeader } from "../../dist/daemon/base/frames.js";
import { EndsOfText } from "../../dist/daemon/features/exec/ends.js";
import { Inbox } from "../../dist/daemon/net/inbox.js";
import { MeshStream } from "../../dist/daemon/net/stream.js";
import { encodeOffsets, wirePair } from "../../dist/daemon/net/wire.js";
import { exactly } from "../support/exactly.js";

const closed = (stream) => new Promise((resolve) => stream.once("close", resolve));

function pair() {
  const [near, far] = wirePair();
  return [new MeshStream(near, "caller"), new MeshStream(far, "server")];
}

function pieces(bytes, cuts) {
  const points = [0, ...cuts.map((cut) => cut % (bytes.length + 1)).sort((x, y) => x - y), bytes.length];
  return points.slice(1).map((end, index) => bytes.subarray(points[index], end));
}

t.test("frames survive any splitting", async (t) => {
  const frame = fc.tuple(fc.constantFrom(0, 1, 16, 200), fc.uint8Array({ maxLength: 30 }));
  const flatten = (frames) =>
    JSON.stringify(
      frames.flatMap(([type, bytes]) => (type < 16 ? [...bytes].map((byte) => [type, byte]) : [[type, [...bytes]]])),
    );
  const property = fc.property(fc.array(frame), fc.array(fc.nat()), (frames, cuts) => {
    const seen = [];
    const decoder = new FrameDecoder((...decoded) => seen.push(decoded));
    const bytes = Buffer.concat(frames.flatMap(([type, payload]) => [frameHeader(type, payload.length), payload]));
    for (const piece of pieces(bytes, cuts)) decoder.push(piece);
    return flatten(seen) === flatten(frames);
  });
  t.doesNotThrow(() => fc.assert(property, { seed: 5, numRuns: 500 }));
  t.throws(() => new FrameDecoder(() => {}).push(frameHeader(16, 2 ** 31)), { code: exactly("too_large") });
});

t.test("the ends of a text are whole characters, and the count is exact", async (t) => {
  const property = fc.property(
    fc.string({ unit: fc.constantFrom(..."aé€😀"), size: "large" }),
    fc.array(fc.nat()),
    (text, cuts) => {
      const ends = new EndsOfText(257);
      for (const piece of pieces(Buffer.from(text), cuts)) ends.add(piece);
      const result = ends.result();
      if (Buffer.byteLength(text) <= 257) return result.text === text && result.omittedBytes === 0;
      const [start, end] = result.text.split(/\n.*\n/);
      const isExact = Buffer.byteLength(start + end) + result.omittedBytes === Buffer.byteLength(text);
      return text.startsWith(start) && text.endsWith(end) && isExact && Buffer.byteLength(result.text) <= 257;
    },
  );
  t.doesNotThrow(() => fc.assert(property, { seed: 6, numRuns: 500 }));
});

t.test("a stream half-closes", async (t) => {
  const [caller, server] = pair();
  caller.end("question");
  t.equal(String((await once(server, "data"))[0]), "question");
  await once(server, "end");
  server.end("answer");
  t.equal((await caller.toArray()).join(""), "answer");
  await Promise.all([caller.released, server.released]);
});

t.test("a cancel gets past a reader that is not reading", async (t) => {
  const [caller, server] = pair();
  caller.write(Buffer.alloc(10_000_000));
  for (let i = 0; i < 20; i++) await turn();
  t.equal(caller.writableLength, 10_000_000, "the write is held back");
  caller.destroy();
  await closed(server);
  t.match(server.errored, { code: exactly("link_lost") });
});

t.test("what came before a break is delivered, and the break is not an end", async (t) => {
  const [caller, server] = pair();
  server.write("so far", () => server.destroy());
  await caller.released;
  const seen = [];
  caller.on("data", (chunk) => seen.push(String(chunk))).on("end", () => seen.push("end"));
  await closed(caller);
  t.strictSame(seen, ["so far"]);
});

t.test("a peer that offers endless credit and confirms nothing is sent only a window", async (t) => {
  const [near, far] = wirePair();
  const server = new MeshStream(far, "server");
  void near.write([frameHeader(17, 12), encodeOffsets(2 ** 40, 0)]);
  server.write(Buffer.alloc(20_000_000));
  for (let i = 0; i < 100; i++) await turn();
  t.equal(server.writableLength, 20_000_000);
});

t.test("a peer that ignores its window is cut off", async (t) => {
  const [near, far] = wirePair();
  const server = new MeshStream(far, "server");
  void near.write([frameHeader(0, 2_000_000), Buffer.alloc(2_000_000)]);
  await closed(server);
  t.match(server.errored, { code: exactly("bad_reply") });
});

/** Streams whose caller is given lanes that swallow everything, and whose server never gets one. */
function pairWithBlackHoles() {
  const [near, far] = wirePair();
  const holes = [];
  const hole = () => new Duplex({ read() {}, write: (_bytes, _encoding, done) => done() });
  const broker = {
    offer: (ask) => ask({}).then(() => holes[holes.push(hole()) - 1]),
    answer: async (_offer, reply) => void reply({}),
  };
  const server = Object.assign(new MeshStream(far, "server", broker), { mayUseLane: true });
  return { caller: new MeshStream(near, "caller", broker), server, holes };
}

t.test("lanes that carry nothing are tried ever more rarely, and the stream still ends", async (t) => {
  const { caller, server, holes } = pairWithBlackHoles();
  const finished = once(caller.end(Buffer.alloc(20_000_000)), "finish");
  let received = 0;
  await once(
    server.on("data", ({ length }) => (received += length)),
    "end",
  );
  await finished;
  t.equal(received, 20_000_000);
  t.ok(holes.length > 0 && holes.length <= 2, `${holes.length} lanes`);
});

t.test("slivers that wait do not hold the buffers that they came in", async (t) => {
  const inbox = new Inbox(1_000_000);
  inbox.accept(0, Buffer.alloc(32_768));
  for (let offset = 1; offset <= 100; offset++) inbox.accept(offset, Buffer.alloc(32_768));
  const held = Array.from({ length: 101 }, () => inbox.take().buffer.byteLength);
  t.equal(
    held.reduce((sum, bytes) => sum + bytes),
    32_768 + 100,
  );
});
