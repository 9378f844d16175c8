import assert from "node:assert/strict";
import fc from "fast-check";
import t from "tap";
import { MAX_PACKET_BYTES, PacketReader } from "../../dist/daemon/features/sftp/server/packets.js";
import { idOf, parseRequest } from "../../dist/daemon/features/sftp/server/requests.js";
import { fromWindows, isDriveList, toWindows } from "../../dist/daemon/features/sftp/server/windows-names.js";
import { fromBytes, toBytes } from "../../dist/daemon/platform/byte-paths.js";
import { holds } from "../support/seed.js";
import { requestPacket } from "../support/sftp.js";
import { bytes, orRefusal } from "./inputs.js";

const isRefusal = ({ code }) => code === "invalid_argument";
const ALL_ATTRIBUTES = [15, 5n, 1000, 1000, 0o644, 1, 2];
const SAMPLES = [
  ["open", "a/b", 26, ...ALL_ATTRIBUTES],
  ["read", "1", 2n ** 40n, 32768],
  ["write", "1", 0n, "data"],
  ["setstat", "a", ...ALL_ATTRIBUTES],
  ["symlink", "target", "link"],
  ["posix-rename@openssh.com", "a", "b"],
  ["copy-data", "1", 0n, 0n, "2", 0n],
  ["users-groups-by-id@openssh.com", Buffer.alloc(8), Buffer.alloc(4)],
].map((request, id) => requestPacket(id, ...request));

const damaged = fc
  .tuple(fc.constantFrom(...SAMPLES), fc.nat(), bytes(8), fc.nat(8))
  .map(([sample, place, inserted, removed]) => {
    const at = place % sample.length;
    return Buffer.concat([sample.subarray(0, at), inserted, sample.subarray(at + removed)]);
  });

function leavesOf(value) {
  return typeof value === "object" && !Buffer.isBuffer(value) ? Object.values(value).flatMap(leavesOf) : [value];
}

t.test("packets", async (t) => {
  const samples = fc.array(fc.constantFrom(...SAMPLES));
  await holds(t, "are the same however the stream is cut", [samples, fc.integer({ min: 1, max: 90 })], (sent, size) => {
    const stream = Buffer.concat(sent);
    const reader = new PacketReader();
    const packets = [];
    for (let at = 0; at < stream.length; at += size) packets.push(...reader.read(stream.subarray(at, at + size)));
    assert.deepEqual(
      packets,
      sent.map((packet) => packet.subarray(4)),
    );
    return !reader.isMidPacket;
  });

  await holds(t, "have an id and a bounded size, or are refused", [fc.array(damaged)], (chunks) => {
    const reader = new PacketReader();
    const packets = orRefusal(() => chunks.flatMap((chunk) => [...reader.read(chunk)]), isRefusal) ?? [];
    return packets.every((packet) => packet.length <= MAX_PACKET_BYTES && idOf(packet) >= 0);
  });
});

t.test("requests", async (t) => {
  const anyType = fc.tuple(fc.nat(21), bytes(60, 4)).map(([type, rest]) => Buffer.concat([Buffer.of(type), rest]));
  const packets = fc.oneof(
    anyType,
    damaged.map((packet) => packet.subarray(4)),
  );
  const isUsable = (packet) =>
    leavesOf(orRefusal(() => parseRequest(packet).args, isRefusal)).every((leaf) =>
      typeof leaf === "number"
        ? Number.isSafeInteger(leaf) && leaf >= 0
        : !Buffer.isBuffer(leaf) || leaf.length < packet.length,
    );
  await holds(t, "have usable values, or are refused", [packets], isUsable, { share: 10 });

  for (const sample of SAMPLES) {
    const { name } = parseRequest(sample.subarray(4));
    const parses = (end) => orRefusal(() => parseRequest(sample.subarray(4, end)), isRefusal);
    t.notOk([...sample.keys()].some(parses), `${name} is refused wherever it is cut short`);
  }
  t.strictSame(parseRequest(SAMPLES[1].subarray(4)), {
    name: "read",
    args: { handle: "1", offset: 2 ** 40, length: 32768 },
  });
});

t.test("names", async (t) => {
  await holds(t, "keep every byte, under any folder", [fc.string({ unit: "grapheme" }), bytes(20)], (folder, name) =>
    Buffer.from(toBytes(`${folder}/${fromBytes(name)}`)).equals(Buffer.concat([Buffer.from(`${folder}/`), name])),
  );
  t.strictSame(["/C:/Users/ann", "/c:", "C:/x", "a/b", "//server/share/x", "/Users"].map(toWindows), [
    "C:\\Users\\ann",
    "c:\\",
    "C:\\x",
    "a\\b",
    "\\\\server\\share\\x",
    "\\Users",
  ]);
  t.strictSame(["C:\\Users\\ann", "C:\\", "..\\x"].map(fromWindows), ["/C:/Users/ann", "/C:/", "../x"]);
  t.strictSame(["/", "/.", "/C:/..", "/C:", ".."].map(isDriveList), [true, true, true, false, false]);
});
