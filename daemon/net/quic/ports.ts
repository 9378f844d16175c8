import { createSocket } from "node:dgram";
import { ignore } from "../../base/async.js";

/** Binds a UDP port for a moment. Returns the port that it got, or undefined when it is busy or the family is absent. */
export function tryUdpPort(port: number, type: "udp4" | "udp6" = "udp4"): Promise<number | undefined> {
  const socket = createSocket({ type, ipv6Only: type === "udp6" });
  return new Promise((resolve) => {
    socket.on("error", () => socket.close(() => resolve(undefined)).on("error", ignore));
    socket.bind(port, () => {
      const bound = socket.address().port;
      socket.close(() => resolve(bound));
    });
  });
}
