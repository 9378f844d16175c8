import { createPrivateKey, createPublicKey, generateKeyPairSync, sign, verify, type KeyObject } from "node:crypto";

/** A machine's Ed25519 public key, as 64 lowercase hex digits. */
export type MachineId = string;

/** One machine's key pair. */
export class Identity {
  readonly id: MachineId;
  readonly #key: KeyObject;

  private constructor(key: KeyObject) {
    if (key.asymmetricKeyType !== "ed25519") throw new Error("it is not an Ed25519 key");
    this.#key = key;
    this.id = lastKeyBytes(createPublicKey(key).export({ format: "der", type: "spki" })).toString("hex");
  }

  static generate(): Identity {
    return new Identity(generateKeyPairSync("ed25519").privateKey);
  }

  static fromPem(pem: string): Identity {
    return new Identity(createPrivateKey(pem));
  }

  toPem(): string {
    return this.#key.export({ format: "pem", type: "pkcs8" }).toString();
  }

  /** The 32 secret bytes, which the QUIC engine takes as its key. */
  seed(): Buffer {
    return lastKeyBytes(this.#key.export({ format: "der", type: "pkcs8" }));
  }

  sign(message: Uint8Array): Buffer {
    return sign(null, message, this.#key);
  }
}

/** Both DER forms of an Ed25519 key end with its raw 32 bytes (RFC 8410). */
function lastKeyBytes(der: Buffer): Buffer {
  return der.subarray(-32);
}

export function isSignedBy(signer: MachineId, message: Uint8Array, signature: Uint8Array): boolean {
  try {
    const x = Buffer.from(signer, "hex").toString("base64url");
    return verify(null, message, createPublicKey({ format: "jwk", key: { kty: "OKP", crv: "Ed25519", x } }), signature);
  } catch {
    return false;
  }
}
