/** Socket helpers that the endpoint, lanes and relays share. */
import { createSocket } from "node:dgram";
import type { Socket } from "node:net";
import { ignore, onAbort } from "../base/async.js";

/** The next `count` bytes, leaving the rest unread. Throws when the socket ends first or `signal` aborts. */
export function readExactly(socket: Socket, count: number, signal: AbortSignal): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const pieces: Buffer[] = [];
    let missing = count;
    let stopWatching = ignore;
    const settle = (): void => {
      socket.off("readable", take).off("end", settle).off("close", settle);
      stopWatching();
      if (missing === 0) resolve(Buffer.concat(pieces));
      else reject(new Error("the other end did not send all that it should"));
    };
    const take = (): void => {
      while (missing > 0) {
        const piece = socket.read(Math.min(missing, socket.readableLength)) as Buffer | null;
        if (!piece) return;
        pieces.push(piece);
        missing -= piece.length;
      }
      settle();
    };
    socket.on("readable", take).on("end", settle).on("close", settle);
    stopWatching = onAbort(signal, settle);
  });
}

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
