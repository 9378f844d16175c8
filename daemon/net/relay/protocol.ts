/**
 * iroh's relay protocol, version 2. It is a WebSocket with one frame a message, whose first byte is its type.
 * The engine's own relay server is not packaged for Node, so the daemon speaks the protocol itself.
 */
import { blake3 } from "@noble/hashes/blake3.js";
import { isSignedBy, type MachineId } from "../../../certs/identity.js";

export const RELAY_SUBPROTOCOL = "iroh-relay-v2";
const KEY_BYTES = 32;
const SIGNATURE_BYTES = 64;
const PING_BYTES = 8;
export const MAX_FRAME_BYTES = 1 + KEY_BYTES + 3 + 64 * 1024;

export const RelayFrame = {
  challenge: 0,
  auth: 1,
  accepted: 2,
  denied: 3,
  sendOne: 4,
  sendBatch: 5,
  deliverOne: 6,
  deliverBatch: 7,
  gone: 8,
  ping: 9,
  pong: 10,
  status: 13,
} as const;

export const Status = { healthy: 0, connectedElsewhere: 1 } as const;

export type ClientFrame =
  { kind: "auth"; key: MachineId; signature: Buffer } | { kind: "packet"; to: MachineId } | { kind: "ping" | "pong" };

/** Undefined for anything that a client may not send. */
export function parseClientFrame(frame: Buffer): ClientFrame | undefined {
  const type = frame[0];
  const key = frame.toString("hex", 1, 1 + KEY_BYTES);
  const rest = frame.subarray(1 + KEY_BYTES);
  if (type === RelayFrame.auth && rest.length === 1 + SIGNATURE_BYTES && rest[0] === SIGNATURE_BYTES) {
    return { kind: "auth", key, signature: rest.subarray(1) };
  }
  // A packet starts with a congestion byte, and a batch also with a segment size. A receiver hangs up on a frame
  // that lacks them, so passing one on would let any sender cut it off.
  if (type === RelayFrame.sendOne && rest.length > 1) return { kind: "packet", to: key };
  if (type === RelayFrame.sendBatch && rest.length > 3 && rest.readUInt16BE(1) > 0) return { kind: "packet", to: key };
  if (frame.length !== 1 + PING_BYTES) return undefined;
  return type === RelayFrame.ping ? { kind: "ping" } : type === RelayFrame.pong ? { kind: "pong" } : undefined;
}

/** Converts a send frame into a deliver frame, in place: only its type and key change. */
export function readdress(frame: Buffer, sender: Buffer): Buffer {
  frame[0] = frame[0] === RelayFrame.sendOne ? RelayFrame.deliverOne : RelayFrame.deliverBatch;
  sender.copy(frame, 1);
  return frame;
}

export function relayFrame(type: number, ...parts: (Buffer | number)[]): Buffer {
  return Buffer.concat([type, ...parts].map((part) => (typeof part === "number" ? Buffer.of(part) : part)));
}

/** What a client signs. Deriving it keeps a relay from having a client sign bytes of the relay's choosing. */
export function challengeMessage(challenge: Buffer): Uint8Array {
  return blake3(challenge, { context: Buffer.from("iroh-relay handshake v1 challenge signature") });
}

export function provesKey(challenge: Buffer, key: MachineId, signature: Buffer): boolean {
  return isSignedBy(key, challengeMessage(challenge), signature);
}
