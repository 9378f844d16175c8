import { createSocket } from "node:dgram";
import { once } from "node:events";
import { errnoOf } from "../../../base/errors.js";
import { localAddresses } from "../../../net/path.js";

const MDNS = { address: "224.0.0.251", port: 5353 };
/** A DNS header with no questions, which nobody answers. */
const EMPTY_QUERY = Buffer.alloc(12);

/**
 * Whether macOS keeps this process off the local network. No call tells, and the mDNS library drops its errors, but a
 * packet to any LAN then fails with EHOSTUNREACH. One interface that fails so may only be a tunnel.
 */
export async function isLocalNetworkDenied(): Promise<boolean> {
  if (process.platform !== "darwin") return false;
  const interfaces = localAddresses().filter(({ family, internal }) => family === "IPv4" && !internal);
  const hasBroadcast = interfaces.filter(({ netmask }) => netmask !== "255.255.255.255");
  const failures = await Promise.all(hasBroadcast.map(({ address }) => sendFrom(address).then(() => "", errnoOf)));
  return failures.length > 0 && failures.every((errno) => errno === "EHOSTUNREACH");
}

async function sendFrom(address: string): Promise<void> {
  const socket = createSocket("udp4");
  try {
    await once(socket.bind(0, address), "listening");
    socket.setMulticastInterface(address);
    await new Promise<void>((resolve, reject) =>
      socket.send(EMPTY_QUERY, MDNS.port, MDNS.address, (error) => (error ? reject(error) : resolve())),
    );
  } finally {
    socket.close();
  }
}
