/** Opening TCP sockets, for either end of a forward, with failures that say what to do. */
import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Server, type Socket } from "node:net";
import { ignore, within } from "../../base/async.js";
import { errnoOf, MeshError } from "../../base/errors.js";
import { TIMEOUTS } from "../../base/timeouts.js";

export function formatAddress(host: string, port: number): string {
  return host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;
}

/** Compares only the port number, since no list of a machine's names and addresses is ever complete. */
export function refuseApiPort(port: number, apiPort: number, machine: string): void {
  if (port !== apiPort) return;
  throw new MeshError("port_protected", `Port ${port} is mesh's own API on ${machine}, and no forward may use it.`);
}

export async function dial(host: string, port: number, machine: string, signal: AbortSignal): Promise<Socket> {
  let cause: string | undefined;
  // Many hosts files give localhost only one of the two.
  for (const address of host.toLowerCase() === "localhost" ? ["127.0.0.1", "::1"] : [host]) {
    signal.throwIfAborted();
    const socket = connect({ host: address, port, allowHalfOpen: true, noDelay: true }).on("error", ignore);
    try {
      if (await within(TIMEOUTS.forwardConnect, once(socket, "connect", { signal }))) return socket;
      cause ??= "ETIMEDOUT";
    } catch (error) {
      cause ??= errnoOf(error);
    }
    socket.destroy();
  }
  const where = `${formatAddress(host, port)} from ${machine}`;
  if (cause === "ECONNREFUSED") {
    throw new MeshError("port_refused", `The connection to ${where} was refused: nothing is listening there.`, {
      suggestion: "Start the server, or check its port and the address that it binds.",
    });
  }
  const isUnknown = cause === "ENOTFOUND" || cause === "EAI_AGAIN";
  throw new MeshError("port_refused", `Cannot reach ${where}: ${isUnknown ? "the name does not resolve" : cause}.`, {
    suggestion: `Check the host's name, and that ${machine} can reach it.`,
  });
}

/** Its connections are not read until they are joined to a stream. */
export function createListener(): Server {
  const server = createServer({ allowHalfOpen: true, pauseOnConnect: true, noDelay: true });
  server.on("error", ignore).on("connection", (socket) => socket.on("error", ignore));
  return server;
}

export async function listen(bind: string, port: number, machine: string): Promise<Server> {
  const server = createListener();
  try {
    await once(server.listen({ host: bind, port }), "listening");
    return server;
  } catch (error) {
    const cause = errnoOf(error);
    const failed = `Cannot listen at ${formatAddress(bind, port)} on ${machine}`;
    if (cause === "EADDRINUSE") throw new MeshError("port_in_use", `${failed}: the port is in use.`);
    if (cause === "EACCES") {
      throw new MeshError("port_in_use", `${failed}: the system reserves that port.`, {
        suggestion: "Choose a port above 1023.",
      });
    }
    throw new MeshError("invalid_argument", `${failed} (${cause}).`, {
      suggestion: `Bind an address that ${machine} has, or 0.0.0.0 for all of them.`,
    });
  }
}

export function portOf(server: Server): number {
  return (server.address() as AddressInfo).port;
}
