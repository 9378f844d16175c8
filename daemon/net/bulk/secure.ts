import { once } from "node:events";
import type { Socket } from "node:net";
import { connect, createSecureContext, TLSSocket, type SecureContext } from "node:tls";
import type { Identity, MachineId } from "../../../certs/identity.js";
import { isKeyOf, selfSignedCertificate } from "../../../certs/x509.js";
import { ignore } from "../../base/async.js";

/** The most that a lane reads at once. Node would read 2 MiB before it looked at another socket, and a keystroke waits. */
const BYTES_A_TURN = 256 * 1024;

const contexts = new WeakMap<Identity, SecureContext>();

/** Mutual TLS 1.3 on a connected socket. No authority is asked: the other end must hold exactly the key `peer`. */
export async function secure(
  socket: Socket,
  role: "client" | "server",
  self: Identity,
  peer: MachineId,
  signal: AbortSignal,
): Promise<TLSSocket> {
  const secureContext =
    contexts.get(self) ??
    createSecureContext({
      key: self.toPem(),
      cert: selfSignedCertificate(self),
      // Otherwise the public authorities are loaded, which blocks for 70 ms, to no purpose.
      ca: [],
      minVersion: "TLSv1.3",
      ciphers: "TLS_AES_128_GCM_SHA256:TLS_CHACHA20_POLY1305_SHA256",
    });
  contexts.set(self, secureContext);
  const options = { secureContext, rejectUnauthorized: false, highWaterMark: BYTES_A_TURN };
  const tls =
    role === "client"
      ? connect({ ...options, socket })
      : new TLSSocket(socket, { ...options, isServer: true, requestCert: true });
  try {
    await once(tls.on("error", ignore), role === "client" ? "secureConnect" : "secure", { signal });
    if (isKeyOf(tls.getPeerX509Certificate()?.publicKey, peer)) return tls;
    throw new Error("the other end of the lane has the wrong key");
  } catch (error) {
    tls.destroy();
    throw error;
  }
}
