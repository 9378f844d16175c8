/** A self-signed certificate for a machine's key, since Node's TLS cannot use a raw one. Only its key means anything. */
import type { KeyObject } from "node:crypto";
import { createRequire } from "node:module";
import type forge from "node-forge";
import type { Identity, MachineId } from "./identity.js";

// Only the ASN.1 and PEM encoders are loaded: the whole of node-forge is large, and its own X.509 knows only RSA.
const require = createRequire(import.meta.url);
const asn1 = require("node-forge/lib/asn1") as typeof forge.asn1;
const pem = require("node-forge/lib/pem") as typeof forge.pem;

const ED25519 = "1.3.101.112";
const COMMON_NAME = "2.5.4.3";

export function selfSignedCertificate(identity: Identity): string {
  const { Type } = asn1;
  const node = (type: forge.asn1.Type, value: string | forge.asn1.Asn1[]): forge.asn1.Asn1 =>
    asn1.create(asn1.Class.UNIVERSAL, type, Array.isArray(value), value);
  const sequence = (...items: forge.asn1.Asn1[]): forge.asn1.Asn1 => node(Type.SEQUENCE, items);
  const oid = (dotted: string): forge.asn1.Asn1 => node(Type.OID, asn1.oidToDer(dotted).getBytes());
  const bits = (bytes: Buffer): forge.asn1.Asn1 => node(Type.BITSTRING, `\0${bytes.toString("latin1")}`);

  const algorithm = sequence(oid(ED25519));
  const name = sequence(node(Type.SET, [sequence(oid(COMMON_NAME), node(Type.UTF8, "mesh"))]));
  const validity = sequence(node(Type.UTCTIME, "000101000000Z"), node(Type.GENERALIZEDTIME, "99991231235959Z"));
  const key = sequence(algorithm, bits(Buffer.from(identity.id, "hex")));
  const content = sequence(node(Type.INTEGER, "\x01"), algorithm, name, validity, name, key);
  const signature = identity.sign(Buffer.from(asn1.toDer(content).getBytes(), "latin1"));
  return pem.encode({
    type: "CERTIFICATE",
    body: asn1.toDer(sequence(content, algorithm, bits(signature))).getBytes(),
  });
}

export function isKeyOf(key: KeyObject | undefined, id: MachineId): boolean {
  return (
    key?.asymmetricKeyType === "ed25519" &&
    key.export({ format: "jwk" }).x === Buffer.from(id, "hex").toString("base64url")
  );
}
