// What arrives on a stream, a relay's socket or a closing connection.
import assert from "node:assert/strict";
import { PassThrough } from "node:stream";
import { deflateRawSync } from "node:zlib";
import fc from "fast-check";
import t from "tap";
import { Identity } from "../../dist/certs/identity.js";
import { FrameDecoder, frameHeader, messageFrame } from "../../dist/daemon/base/frames.js";
import { ExecFrame, followExec } from "../../dist/daemon/features/exec/frames.js";
import { read } from "../../dist/daemon/features/transfers/messages.js";
import { decodeCloseReason } from "../../dist/daemon/net/quic/engine.js";
import { readTicket, TICKET_BYTES, writeTicket } from "../../dist/daemon/net/relay/lane-protocol.js";
import { parseClientFrame } from "../../dist/daemon/net/relay/protocol.js";
import { MeshStream } from "../../dist/daemon/net/stream.js";
import { decodeOffsets, encodeOffsets, wirePair } from "../../dist/daemon/net/wire.js";
import { holds } from "../support/seed.js";
import { altered, anyValue, bytes, frame, orRefusal } from "./inputs.js";

const json = (value) => Buffer.from(JSON.stringify(value));

t.test("stream frames", async (t) => {
  const LIMIT = 64;
  const header = fc
    .tuple(fc.nat(32), fc.oneof(fc.nat(2 * LIMIT), fc.nat(2 ** 32 - 1)))
    .map((pair) => frameHeader(...pair));
  await holds(t, "no length that is claimed is held", [fc.array(fc.oneof(header, bytes(100)))], (chunks) => {
    let [delivered, longest] = [0, 0];
    const decoder = new FrameDecoder((type, payload) => {
      delivered += payload.length;
      if (type >= 16) longest = Math.max(longest, payload.length);
    }, LIMIT);
    orRefusal(
      () => chunks.forEach((chunk) => decoder.push(chunk)),
      ({ code }) => code === "too_large",
    );
    return longest <= LIMIT && delivered <= Buffer.concat(chunks).length;
  });

  const before = process.memoryUsage().arrayBuffers;
  const decoders = Array.from({ length: 100 }, () => new FrameDecoder(() => {}));
  for (const decoder of decoders) decoder.push(frameHeader(0, 2 ** 32 - 1));
  t.ok(process.memoryUsage().arrayBuffers - before < 1e6, "a hundred frames of 4 GiB take no room");
});

t.test("the wire under a stream", async (t) => {
  const offset = fc.oneof(fc.nat(300), fc.nat(300_000), fc.bigInt(0n, 2n ** 48n - 1n).map(Number));
  await holds(t, "offsets come back", [fc.array(offset), bytes(5)], (offsets, extra) =>
    assert.deepEqual(decodeOffsets(Buffer.concat([encodeOffsets(...offsets), extra])), offsets),
  );

  const packed = [100, 32 * 1024, 30_000_000].map((size) => deflateRawSync(Buffer.alloc(size)));
  const piece = fc.oneof(
    fc.nat(100_000).map((size) => frame(0, Buffer.alloc(size))),
    fc
      .tuple(fc.constantFrom(16, 17, 18), fc.array(offset, { maxLength: 3 }))
      .map(([type, offsets]) => frame(type, encodeOffsets(...offsets))),
    fc.constantFrom(...packed).map((payload) => frame(19, payload)),
    fc.tuple(fc.constantFrom(20, 21), anyValue).map(([type, value]) => frame(type, json(value))),
    fc.tuple(fc.nat(24), bytes(20)).map((pair) => frame(...pair)),
    bytes(8),
  );
  await holds(
    t,
    "whatever a peer sends, a stream that nobody reads holds at most a window, and ends with the wire",
    [fc.constantFrom("caller", "server"), fc.array(piece)],
    async (side, pieces) => {
      const [theirs, ours] = wirePair();
      const stream = new MeshStream(ours, side);
      const closed = new Promise((resolve) => stream.once("close", resolve));
      stream.write(Buffer.alloc(200_000));
      await theirs.write(pieces);
      theirs.finish();
      await stream.released;
      let held = 0;
      stream.on("data", (chunk) => (held += chunk.length));
      await closed;
      assert.ok(held <= 1024 * 1024, `${held} bytes were held`);
      assert.match(stream.errored?.code ?? "none", /^(none|link_lost|bad_reply|too_large)$/, stream.errored?.message);
    },
  );
});

t.test("a command's frames", async (t) => {
  const messages = [
    [ExecFrame.started, {}],
    [ExecFrame.skipped, { stream: "stdout", bytes: 1 }],
    [ExecFrame.exit, { status: "exited", exitCode: 0, signal: "SIGTERM" }],
    [ExecFrame.error, { code: "blocked", message: "No.", suggestion: "Ask." }],
  ];
  const piece = fc.oneof(
    ...messages.map(([type, sample]) => altered(sample).map((message) => messageFrame(type, message))),
    fc.tuple(fc.nat(24), bytes(20)).map((pair) => frame(...pair)),
  );
  await holds(t, "success takes an exit code, and a peer's words are cut", [fc.array(piece)], async (pieces) => {
    const sent = Buffer.concat(pieces);
    const outcome = await followExec(new PassThrough().end(sent), "atlas", { output() {}, skipped() {} }).catch(
      (error) => ({ status: "refused", ...error.toJSON() }),
    );
    assert.ok(JSON.stringify(outcome).length < 5000);
    if (outcome.status === "exited")
      assert.ok(Number.isInteger(outcome.exitCode) && sent.includes(`"exitCode":${outcome.exitCode}`));
  });
});

t.test("transfer listings", async (t) => {
  const common = { name: "a", mtimeMs: 0, mode: 0o644 };
  const samples = {
    entries: [
      { kind: "file", ...common, size: 1, isSparse: false, root: { index: 0, identities: ["x"] } },
      { kind: "link", ...common, target: "b" },
      { kind: "problem", problem: { code: "a", message: "b", suggestion: "c" } },
    ],
    want: [[0, 0]],
    stored: { upTo: 1, failed: [0] },
    finish: { hash: "00" },
    count: 1,
  };
  for (const [name, sample] of Object.entries(samples)) {
    t.doesNotThrow(() => read(name, json(sample)));
    const payload = fc.oneof(altered(sample).map(json), bytes(20), fc.constant(Buffer.from("[".repeat(500_000))));
    await holds(
      t,
      `${name}: refused, or of safe numbers and bounded text`,
      [payload],
      (sent) => {
        const message = orRefusal(
          () => read(name, sent),
          ({ code }) => code === "bad_reply",
        );
        JSON.stringify(message, (key, value) => {
          if (typeof value === "number" && key !== "mtimeMs") assert.ok(Number.isSafeInteger(value) && value >= 0);
          if (key === "name" || key === "target") assert.ok(value.length <= 4096 && !value.includes("\0"));
          return value;
        });
      },
      { share: 0.3 },
    );
  }
});

t.test("a lane's ticket", async (t) => {
  const [self, to, token] = [Identity.generate(), "ab".repeat(32), "cd".repeat(16)];
  const ticket = writeTicket(self, to, token, "challenge");
  t.strictSame(readTicket(ticket, "challenge"), { from: self.id, to, token });
  await holds(
    t,
    "any change to it is refused",
    [fc.nat(TICKET_BYTES - 1), fc.integer({ min: 1, max: 255 })],
    (at, bits) => {
      const changed = Buffer.from(ticket);
      changed[at] ^= bits;
      assert.equal(readTicket(changed, "challenge"), undefined);
    },
  );
});

t.test("relay frames", async (t) => {
  const length = fc.oneof(fc.nat(110), fc.constantFrom(8, 32, 33, 34, 35, 36, 97));
  const sent = fc
    .tuple(fc.nat(14), length, bytes(110, 110), fc.constantFrom(0, 64))
    .map(([type, size, rest, filler]) => {
      const whole = Buffer.concat([Buffer.of(type), rest]).fill(filler, 33, 36);
      return whole.subarray(0, 1 + size);
    });
  const seen = new Set();
  await holds(
    t,
    "only a whole frame is taken",
    [fc.oneof(sent, bytes(3))],
    (input) => {
      const parsed = parseClientFrame(input);
      seen.add(parsed?.kind);
      if (parsed?.kind === "packet") return parsed.to.length === 64 && input.length > 34;
      if (parsed?.kind === "auth") return parsed.key.length === 64 && parsed.signature.length === 64;
      return parsed === undefined || input.length === 9;
    },
    { share: 10 },
  );
  t.ok(seen.has("packet") && seen.has(undefined));
});

t.test("the reason for a close", async (t) => {
  const reason = altered({ code: "removed", message: "Gone.", suggestion: "Join." }).map((value) =>
    JSON.stringify(value),
  );
  await holds(t, "is an error with a plain code, or nothing", [fc.oneof(reason, fc.string())], (text) => {
    const error = decodeCloseReason(`closed by peer: ${text} (code 1)`);
    return error === undefined || (/^[a-z_]+$/.test(error.code) && error.message.length <= 2000 && error.status >= 400);
  });
});
