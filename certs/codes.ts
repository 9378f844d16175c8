/**
 * One-time codes: `mesh1-` and then, in Crockford's base 32,
 *
 *   kind (1) | issuer's key (32) | secret (16) | hints | checksum (4: the start of SHA-256 of all before it)
 *
 * Each hint is a tag byte and its data; see `Tag`. An address takes the port last given, 8781 at first.
 */
import { createHash } from "node:crypto";
import { formatHost, formatSocketAddress, MAX_ADDRESSES, parseIp, parseSocketAddress } from "./addresses.js";
import type { MachineId } from "./identity.js";
import { RelayUrl } from "./records.js";

export type CodeKind = "invite" | "connection";

export interface Code {
  kind: CodeKind;
  issuer: MachineId;
  secret: Buffer;
  addresses: string[];
  relayUrl: string | null;
}

/** Its message completes the sentence "That is not a valid code: …". */
export class CodeError extends Error {}

export const SECRET_BYTES = 16;
const PREFIX = "mesh1";
const ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz";
const KINDS: readonly CodeKind[] = ["invite", "connection"];
const CHECKSUM_BYTES = 4;
const FIXED_BYTES = 1 + 32 + SECRET_BYTES;
/** In base 32. The longest has 16 IPv6 addresses, each with its own port, and a relay. */
const CODE_CHARS = { min: Math.ceil(((FIXED_BYTES + CHECKSUM_BYTES) * 8) / 5), max: 1000 };
/** Bounds the search of a pasted text. */
const MAX_STARTS = 16;
const DEFAULT_PORT = 8781;
const PUBLIC_RELAY = /^https:\/\/([a-z0-9-]{1,20})\.relay\.n0\.iroh\.link\.\/$/;

const Tag = {
  port: 0,
  ipv4: 1,
  ipv6: 2,
  /** `http://` at an IPv4 address (4) and port (2). */
  relayAtIpv4: 3,
  /** These three are a length byte and text: the URL after its scheme, or a public relay's first label. */
  httpRelay: 4,
  httpsRelay: 5,
  publicRelay: 6,
} as const;

export function encodeCode(code: Code): string {
  const parts = [Buffer.of(KINDS.indexOf(code.kind)), Buffer.from(code.issuer, "hex"), code.secret];
  let port = DEFAULT_PORT;
  for (const address of code.addresses.flatMap((text) => parseSocketAddress(text) ?? [])) {
    if (address.port !== port) parts.push(Buffer.of(Tag.port), portBytes(address.port));
    port = address.port;
    parts.push(Buffer.of(address.ip.length === 4 ? Tag.ipv4 : Tag.ipv6), address.ip);
  }
  if (code.relayUrl) parts.push(encodeRelay(new URL(code.relayUrl)));
  const content = Buffer.concat(parts);
  return `${PREFIX}-${toBase32(Buffer.concat([content, checksum(content)]))}`;
}

function encodeRelay(url: URL): Buffer {
  const text = (tag: number, value: string): Buffer =>
    Buffer.concat([Buffer.of(tag, value.length), Buffer.from(value)]);
  const label = PUBLIC_RELAY.exec(url.href)?.[1];
  if (label) return text(Tag.publicRelay, label);
  const ip = parseIp(url.hostname);
  if (ip && url.protocol === "http:" && url.pathname === "/") {
    return Buffer.concat([Buffer.of(Tag.relayAtIpv4), ip, portBytes(Number(url.port || 80))]);
  }
  const rest = url.host + (url.pathname === "/" ? "" : url.pathname);
  return text(url.protocol === "https:" ? Tag.httpsRelay : Tag.httpRelay, rest);
}

/** Reads a code as chat and mail deliver it: wrapped, quoted, and with other text around it. */
export function decodeCode(pasted: string): Code {
  const content = findContent(pasted);
  const kind = KINDS[content.readUInt8(0)];
  if (!kind) throw new CodeError(FROM_NEWER_MESH);
  const issuer = content.toString("hex", 1, 33);
  return { kind, issuer, secret: content.subarray(33, FIXED_BYTES), ...decodeHints(content.subarray(FIXED_BYTES)) };
}

const FROM_NEWER_MESH = "it was made by a newer mesh, so upgrade this machine";

/** A code ends at a word boundary. Each boundary is tried, and the checksum shows which is right. */
function findContent(pasted: string): Buffer {
  const plain = pasted.normalize("NFKC").toLowerCase();
  // Wrapping, quoting and typography only ever add or swap characters that are not letters or digits.
  const words =
    plain
      .replace(/o/g, "0")
      .replace(/[il]/g, "1")
      .match(/[a-z0-9]+/g) ?? [];
  const text = words.join("");
  const ends: number[] = [];
  for (const word of words) ends.push((ends.at(-1) ?? 0) + word.length);
  // The kind's byte makes the first character 0, which tells a code from words such as "mesh invite".
  const starts = [...text.matchAll(new RegExp(`${PREFIX}(?=0)`, "g"))].map(({ index }) => index + PREFIX.length);
  const [content, ...others] = starts
    .slice(0, MAX_STARTS)
    .flatMap((start) =>
      ends
        .filter((end) => end - start >= CODE_CHARS.min && end - start <= CODE_CHARS.max)
        .flatMap((end) => checkedContent(text.slice(start, end)) ?? []),
    );
  if (content && others.every((other) => other.equals(content))) return content;
  if (content) throw new CodeError("the text holds more than one code, so give only the one to use");
  if (starts.length > 0 || plain.includes(PREFIX))
    throw new CodeError("its checksum does not match, so a character is wrong or missing");
  throw new CodeError(/mesh\d+\W\w{20}/.test(plain) ? FROM_NEWER_MESH : `it does not start with ${PREFIX}-`);
}

function checkedContent(base32: string): Buffer | undefined {
  const bytes = fromBase32(base32);
  if (!bytes) return undefined;
  const content = bytes.subarray(0, -CHECKSUM_BYTES);
  return checksum(content).equals(bytes.subarray(-CHECKSUM_BYTES)) ? content : undefined;
}

function decodeHints(hints: Buffer): Pick<Code, "addresses" | "relayUrl"> {
  let at = 0;
  const take = (count: number): Buffer => {
    if (at + count > hints.length) throw new CodeError("it ends in the middle of an address");
    at += count;
    return hints.subarray(at - count, at);
  };
  const text = (): string => take(take(1).readUInt8()).toString("latin1");
  const addresses: string[] = [];
  let port = DEFAULT_PORT;
  let relay: string | undefined;
  while (at < hints.length) {
    const tag = take(1).readUInt8();
    if (tag === Tag.port) port = take(2).readUInt16BE();
    else if (tag === Tag.ipv4) addresses.push(formatSocketAddress({ ip: take(4), port }));
    else if (tag === Tag.ipv6) addresses.push(formatSocketAddress({ ip: take(16), port }));
    else if (tag === Tag.relayAtIpv4) relay = `http://${formatHost(take(4))}:${take(2).readUInt16BE()}`;
    else if (tag === Tag.httpRelay) relay = `http://${text()}`;
    else if (tag === Tag.httpsRelay) relay = `https://${text()}`;
    else if (tag === Tag.publicRelay) relay = `https://${text()}.relay.n0.iroh.link./`;
    else throw new CodeError(FROM_NEWER_MESH);
  }
  // Addresses are stored in peers.json, and one invalid address would make that whole file unreadable.
  if (addresses.length > MAX_ADDRESSES || !addresses.every(parseSocketAddress))
    throw new CodeError("it has too many addresses, or one with no port");
  if (relay === undefined) return { addresses, relayUrl: null };
  const relayUrl = URL.canParse(relay) ? RelayUrl.safeParse(new URL(relay).href).data : undefined;
  if (!relayUrl) throw new CodeError("its relay is not a URL");
  return { addresses, relayUrl };
}

/** What an issuer stores in place of the secret. */
export function hashSecret(secret: Buffer): string {
  return createHash("sha256").update("mesh code secret 1\0").update(secret).digest("hex");
}

function checksum(content: Buffer): Buffer {
  return createHash("sha256").update(content).digest().subarray(0, CHECKSUM_BYTES);
}

function portBytes(port: number): Buffer {
  return Buffer.of(port >> 8, port & 0xff);
}

function toBase32(bytes: Buffer): string {
  const bits = [...bytes].map((byte) => byte.toString(2).padStart(8, "0")).join("");
  return (bits.match(/.{1,5}/g) ?? []).map((group) => ALPHABET.charAt(parseInt(group.padEnd(5, "0"), 2))).join("");
}

function fromBase32(text: string): Buffer | undefined {
  const bytes: number[] = [];
  let spare = 0;
  let spareBits = 0;
  for (const char of text) {
    const digit = ALPHABET.indexOf(char);
    if (digit < 0) return undefined;
    spare = (spare << 5) | digit;
    spareBits += 5;
    if (spareBits < 8) continue;
    spareBits -= 8;
    bytes.push(spare >> spareBits);
    spare &= (1 << spareBits) - 1;
  }
  // The checksum does not cover the last character's spare bits.
  return spare === 0 && spareBits < 5 ? Buffer.from(bytes) : undefined;
}
