/** One key exchange: RFC 4253 section 7, with Curve25519 (RFC 8731) and an Ed25519 host key (RFC 8709). */
import {
  createHash,
  createPrivateKey,
  createPublicKey,
  diffieHellman,
  generateKeyPairSync,
  randomBytes,
  sign,
} from "node:crypto";
import { createCipher, type Algorithms, type Cipher } from "./ciphers.js";
import { CIPHERS, HOST_KEY, HOST_KEY_ALGORITHM, KEX_ALGORITHMS, MACS } from "./client-settings.js";
import { Message } from "./messages.js";
import { boolean, byte, mpint, ProtocolError, Reader, string, uint32 } from "./wire.js";

const COOKIE_BYTES = 16;
const KEY_BYTES = 32;
const STRICT_CLIENT = "kex-strict-c-v00@openssh.com";
const STRICT_SERVER = "kex-strict-s-v00@openssh.com";
const HOST_KEY_BLOB = Buffer.from(HOST_KEY, "base64");

export interface Versions {
  client: Buffer;
  server: Buffer;
}

export interface Agreement {
  reply: Buffer[];
  sessionId: Buffer;
  incoming: Cipher;
  outgoing: Cipher;
}

export function serverOffer(): Buffer {
  const lists = [[...KEX_ALGORITHMS, STRICT_SERVER], [HOST_KEY_ALGORITHM], CIPHERS, CIPHERS, MACS, MACS];
  const compressionAndLanguages = ["none", "none", "", ""];
  const names = [...lists.map((list) => list.join()), ...compressionAndLanguages].map(string);
  return Buffer.concat([byte(Message.kexInit), randomBytes(COOKIE_BYTES), ...names, boolean(false), uint32(0)]);
}

export class KeyExchange {
  /** The client asks for OpenSSH's strict key exchange. */
  readonly isStrict: boolean;
  /** The client's next packet rests on a wrong guess of the algorithms, and must be ignored. */
  hasWrongGuess: boolean;
  readonly #incoming: Algorithms;
  readonly #outgoing: Algorithms;

  /** The offers are the two sides' KEXINIT payloads. */
  constructor(
    private readonly versions: Versions,
    private readonly offers: { client: Buffer; server: Buffer },
  ) {
    const offer = new Reader(offers.client);
    offer.take(1 + COOKIE_BYTES);
    const list = (): string[] => offer.text().split(",");
    const methods = list();
    const hostKeys = list();
    const ciphers = { incoming: list(), outgoing: list() };
    const macs = { incoming: list(), outgoing: list() };
    choose("key exchange", methods, KEX_ALGORITHMS);
    choose("host key type", hostKeys, [HOST_KEY_ALGORITHM]);
    this.#incoming = chooseAlgorithms(ciphers.incoming, macs.incoming);
    this.#outgoing = chooseAlgorithms(ciphers.outgoing, macs.outgoing);
    for (const compression of [list(), list()]) choose("compression", compression, ["none"]);
    // The languages.
    list();
    list();
    this.hasWrongGuess = offer.boolean() && (methods[0] !== KEX_ALGORITHMS[0] || hostKeys[0] !== HOST_KEY_ALGORITHM);
    this.isStrict = methods.includes(STRICT_CLIENT);
  }

  /** `sessionId` is absent in the first exchange, which makes it. */
  agree(clientKey: Buffer, sessionId?: Buffer): Agreement {
    const { serverKey, secret } = shareSecret(clientKey);
    const { versions, offers } = this;
    const hashed = [
      versions.client,
      versions.server,
      offers.client,
      offers.server,
      HOST_KEY_BLOB,
      clientKey,
      serverKey,
    ];
    const hash = sha256(...hashed.map(string), secret);
    const id = sessionId ?? hash;
    const derive = (letter: string): Buffer => sha256(secret, hash, Buffer.from(letter), id);
    return {
      reply: [byte(Message.kexEcdhReply), string(HOST_KEY_BLOB), string(serverKey), string(signAsHost(hash))],
      sessionId: id,
      incoming: createCipher(this.#incoming, { iv: derive("A"), key: derive("C"), macKey: derive("E") }),
      outgoing: createCipher(this.#outgoing, { iv: derive("B"), key: derive("D"), macKey: derive("F") }),
    };
  }
}

function choose<Name extends string>(what: string, offered: string[], supported: readonly Name[]): Name {
  const choice = offered.find((name): name is Name => supported.includes(name as Name));
  if (choice) return choice;
  throw new ProtocolError(`The client offers no ${what} that mesh has. Allow one of: ${supported.join(", ")}.`);
}

function chooseAlgorithms(ciphers: string[], macs: string[]): Algorithms {
  const cipher = choose("cipher", ciphers, CIPHERS);
  return cipher.endsWith("-ctr") ? { cipher, mac: choose("MAC", macs, MACS) } : { cipher };
}

function shareSecret(clientKey: Buffer): { serverKey: Buffer; secret: Buffer } {
  const pair = generateKeyPairSync("x25519");
  const serverKey = pair.publicKey.export({ format: "der", type: "spki" }).subarray(-KEY_BYTES);
  try {
    const key = { kty: "OKP", crv: "X25519", x: clientKey.toString("base64url") };
    const publicKey = createPublicKey({ format: "jwk", key });
    return { serverKey, secret: mpint(diffieHellman({ privateKey: pair.privateKey, publicKey })) };
  } catch {
    throw new ProtocolError("The client's key is not a valid Curve25519 key.");
  }
}

/** The private key is all zeros: `HOST_KEY` says why. */
function signAsHost(hash: Buffer): Buffer {
  const d = Buffer.alloc(KEY_BYTES).toString("base64url");
  const x = HOST_KEY_BLOB.subarray(-KEY_BYTES).toString("base64url");
  const key = createPrivateKey({ format: "jwk", key: { kty: "OKP", crv: "Ed25519", d, x } });
  return Buffer.concat([string(HOST_KEY_ALGORITHM), string(sign(null, hash, key))]);
}

function sha256(...parts: Buffer[]): Buffer {
  return createHash("sha256").update(Buffer.concat(parts)).digest();
}
