import type { IncomingMessage, Server } from "node:http";
import { Socket } from "node:net";
import { TIMEOUTS } from "../../base/timeouts.js";

/**
 * Node closes a connection as soon as its last reply is written. If the request's body is still arriving, that is a
 * reset, and the caller sees a broken pipe in place of the refusal. So the rest is read and dropped first, for a while.
 */
export function lingerOverUnreadBodies(server: Server): void {
  server.prependListener("request", (request: IncomingMessage) => {
    const { socket } = request;
    const close = (): void => Socket.prototype.destroySoon.call(socket);
    socket.destroySoon = (): void => {
      if (request.complete) return close();
      const deadline = setTimeout(() => socket.destroy(), TIMEOUTS.unreadBody).unref();
      socket.once("close", () => clearTimeout(deadline)).end();
      request.unpipe().once("end", close).resume();
    };
  });
}
