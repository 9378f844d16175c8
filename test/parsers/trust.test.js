// Codes, addresses, names and roster records. A checksum or a signature is no guard here: anyone can make one.
import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import fc from "fast-check";
import t from "tap";
import { formatSocketAddress, parseSocketAddress } from "../../dist/certs/addresses.js";
import { CodeError, decodeCode } from "../../dist/certs/codes.js";
import { Identity } from "../../dist/certs/identity.js";
import { foundFleet, NAME_PATTERN, signRecord } from "../../dist/certs/records.js";
import { Roster } from "../../dist/certs/roster.js";
import { parseName, plainName } from "../../dist/daemon/fleet/directory/names.js";
import { Addresses } from "../../dist/daemon/state/peer-facts.js";
import { holds } from "../support/seed.js";
import { altered, bytes, orRefusal, textOf } from "./inputs.js";

function codeWith(hints) {
  const content = Buffer.concat([Buffer.alloc(49), ...hints]);
  const whole = Buffer.concat([content, createHash("sha256").update(content).digest().subarray(0, 4)]);
  const groups = [...whole]
    .map((byte) => byte.toString(2).padStart(8, "0"))
    .join("")
    .match(/.{1,5}/g);
  return `mesh1-${groups.map((bits) => "0123456789abcdefghjkmnpqrstvwxyz"[parseInt(bits.padEnd(5, "0"), 2)]).join("")}`;
}

t.test("codes", async (t) => {
  t.strictSame(decodeCode(codeWith([Buffer.of(1, 10, 0, 0, 1)])).addresses, ["10.0.0.1:8781"]);
  const tagged = (tag, data) => data.map((rest) => Buffer.concat([Buffer.of(tag), rest]));
  const url = textOf("a", ".", "/", ":", "@", "[", "]", "1", "%", " ", "x".repeat(120))
    .map((text) => Buffer.from(text).subarray(0, 255))
    .map((text) => Buffer.concat([Buffer.of(text.length), text]));
  const hint = fc.oneof(
    tagged(0, fc.oneof(bytes(2, 2), fc.constant(Buffer.alloc(2)))),
    tagged(1, bytes(4, 4)),
    tagged(2, bytes(16, 16)),
    tagged(3, bytes(6, 6)),
    fc.constantFrom(4, 5, 6).chain((tag) => tagged(tag, url)),
    bytes(3),
  );
  const crowded = Array.from({ length: 17 }, (_, index) => Buffer.of(1, 10, 0, 0, index));
  await holds(
    t,
    "what is read from one can be stored and passed on",
    [fc.array(hint, { maxLength: 5 })],
    (hints) => {
      const code = orRefusal(
        () => decodeCode(codeWith(hints)),
        (error) => error instanceof CodeError,
      );
      if (code) Addresses.parse(code);
    },
    { examples: [[crowded]] },
  );
});

t.test("addresses and names", async (t) => {
  const address = textOf("[", "]", ":", "::", ".", "%", "0", "1", "255", "256", "ffff", "1.2.3.4", "[::1]", ":80");
  await holds(t, "an address that is read can be written and read again", [address], (text) => {
    const parsed = parseSocketAddress(text);
    if (parsed) assert.deepEqual(parseSocketAddress(formatSocketAddress(parsed)), parsed);
  });
  const name = textOf("a", "É", "e\u0301", "-", ".", " ", "local", "ＬＯＣＡＬ", "𝐀", "x".repeat(30));
  await holds(t, "a name is refused or fits a record, and any text gives a plain one", [name], (text) => {
    const parsed = orRefusal(
      () => parseName(text),
      ({ code }) => code === "invalid_argument",
    );
    foundFleet(founder, parsed ?? plainName(text));
    assert.equal(parseName(plainName(text)), plainName(text));
  });
});

const [founder, other] = [Identity.generate(), Identity.generate()];

t.test("roster records", async (t) => {
  const header = { fleet: founder.id, signer: founder.id, subject: other.id, seq: 1 };
  // Long, and of characters that take two code units, so that settling a clash has to cut it.
  const name = `a${"𠀀".repeat(40)}`;
  const founding = foundFleet(founder, name);
  const statements = [
    { kind: "admit", name, role: "member" },
    { kind: "rename", name: "b" },
    { kind: "remove", keep: [founding.id] },
    { kind: "relay", url: "http://10.0.0.1/" },
  ].map((statement) => ({ ...header, ...statement }));
  const body = fc.oneof(
    fc.constantFrom(...statements).map((record) => JSON.stringify(record)),
    altered(...statements).map((record) => JSON.stringify(record)),
    fc.constantFrom("", "{", "[".repeat(200_000)),
  );
  const sign = (text) => ({
    body: text,
    signature: founder.sign(Buffer.from(`mesh roster record 1\0${text}`)).toString("base64url"),
  });
  const start = Roster.of(founder.id, [founding.signed]);
  t.equal(start.merge([sign(JSON.stringify(statements[0]))]).machines.size, 2);

  await holds(
    t,
    "whatever a member signs, the roster opens again, has valid names and can be added to",
    [fc.array(body, { maxLength: 4 })],
    (bodies) => {
      const roster = start.merge(bodies.map(sign));
      const stored = JSON.parse(JSON.stringify(roster.records.map(({ signed }) => signed)));
      assert.equal(Roster.of(founder.id, stored).digest, roster.digest);
      for (const machine of roster.machines.values()) assert.match(machine.name, NAME_PATTERN);
      const removal = signRecord(founder, { ...header, seq: roster.nextSeq(), kind: "remove", keep: [] });
      assert.ok(roster.merge([removal.signed]).removedBy(other.id));
    },
    { share: 0.5 },
  );
});
