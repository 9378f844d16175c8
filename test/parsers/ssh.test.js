// What an SSH client sends to the bridge.
import assert from "node:assert/strict";
import { EventEmitter } from "node:events";
import { PassThrough } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import fc from "fast-check";
import t from "tap";
import { createCipher, NO_CIPHER } from "../../dist/ssh-bridge/ciphers.js";
import { Connection } from "../../dist/ssh-bridge/connection.js";
import { serverOffer } from "../../dist/ssh-bridge/key-exchange.js";
import { PacketReader, PacketWriter } from "../../dist/ssh-bridge/packets.js";
import { SessionSettings } from "../../dist/ssh-bridge/session-settings.js";
import { Transport } from "../../dist/ssh-bridge/transport.js";
import { byte, ProtocolError, Reader, string, uint32 } from "../../dist/ssh-bridge/wire.js";
import { bytesFor, holds } from "../support/seed.js";
import { bytes, orRefusal } from "./inputs.js";

const KEYS = { iv: bytesFor("iv", 32), key: bytesFor("key", 32), macKey: bytesFor("mac", 32) };
const algorithms = fc.constantFrom(
  { cipher: "aes128-gcm@openssh.com" },
  { cipher: "aes256-ctr", mac: "hmac-sha2-256" },
  { cipher: "aes128-ctr", mac: "hmac-sha2-256-etm@openssh.com" },
);
const payloads = fc.array(bytes(200, 1), { minLength: 1, maxLength: 5 });
const isProtocolError = (error) => error instanceof ProtocolError;
const cipherFor = (chosen) => (chosen ? createCipher(chosen, KEYS) : NO_CIPHER);

function encode(list, chosen) {
  const writer = Object.assign(new PacketWriter(), { cipher: cipherFor(chosen) });
  return Buffer.concat(list.flatMap((payload) => writer.encode([payload])));
}

function decode(wire, chosen, step) {
  const reader = Object.assign(new PacketReader(), { cipher: cipherFor(chosen) });
  const found = [];
  orRefusal(() => {
    for (let at = 0; at < wire.length; at += step) {
      reader.push(wire.subarray(at, at + step));
      for (let payload = reader.next(); payload; payload = reader.next()) found.push(payload);
    }
  }, isProtocolError);
  return found;
}

function withByteChanged(wire, [index, mask]) {
  const changed = Buffer.from(wire);
  changed[index % wire.length] ^= mask;
  return changed;
}

const steps = fc.integer({ min: 1, max: 300 });
const changes = fc.tuple(fc.nat(), fc.integer({ min: 1, max: 255 }));

t.test("packets", async (t) => {
  await holds(t, "arrive whole, however they are cut", [payloads, fc.option(algorithms), steps], (list, chosen, step) =>
    assert.deepEqual(decode(encode(list, chosen), chosen, step), list),
  );
  await holds(t, "are never delivered changed", [payloads, algorithms, changes], (list, chosen, change) => {
    const found = decode(withByteChanged(encode(list, chosen), change), chosen, 64);
    assert.deepEqual(found, list.slice(0, Math.min(found.length, list.length - 1)));
  });
});

t.test("a key exchange with one byte changed goes on, or ends with a protocol error", async (t) => {
  const offer = serverOffer().fill(0, 1, 17);
  const key = Buffer.concat([byte(30), string(bytesFor("curve", 32))]);
  const opening = Buffer.concat([Buffer.from("SSH-2.0-test\r\n"), encode([offer, key, byte(21)])]);
  await holds(t, "and never otherwise", [changes, bytes(64)], async (change, more) => {
    const input = new PassThrough();
    const transport = new Transport(input, new PassThrough().resume());
    input.end(Buffer.concat([withByteChanged(opening, change), more]));
    await transport.ended.catch((error) => assert.ok(isProtocolError(error), error));
  });
});

t.test("messages on an open session are served, or end with a protocol error", async (t) => {
  const names = fc.constantFrom("session", "env", "pty-req", "window-change", "x11-req", "LANG");
  const field = fc.oneof(
    names.map(string),
    fc.nat(3).map(uint32),
    fc.nat(1).map(byte),
    bytes(30).map(string),
    bytes(8),
  );
  const message = fc.tuple(fc.oneof(fc.constant(98), fc.integer({ min: 80, max: 101 })), fc.array(field));
  const end = { ip: "127.0.0.1", port: 1 };
  await holds(t, "and never otherwise", [fc.array(message)], async (messages) => {
    const errors = [];
    const transport = Object.assign(new EventEmitter(), { send() {}, end: (error) => errors.push(error) });
    new Connection(transport).serveChannel("session", (_fields, accept) => {
      const settings = new SessionSettings({ link: { local: end, remote: end } });
      accept().onRequest = (name, fields) => settings.apply(name, fields);
    });
    const deliver = (type, fields) => transport.onMessage(type, new Reader(Buffer.concat(fields)));
    deliver(90, [string("session"), uint32(0), uint32(100), uint32(100)]);
    for (const [type, fields] of messages) orRefusal(() => deliver(type, [uint32(0), ...fields]), isProtocolError);
    await nextTurn();
    return errors.every(isProtocolError);
  });
});
