import type { Duplex } from "node:stream";
import { MeshError } from "../../../base/errors.js";
import type { Input, Operation } from "../../../rpc/operation.js";
import type { OpenForward } from "../api.js";
import { refuseApiPort } from "../sockets.js";

export const HERE = "this machine";

/** The machine at a forward's other end. Aborting `signal` cuts the stream. */
export interface Remote {
  id: string;
  name: string;
  isLocal: boolean;
  stream<Op extends Operation>(operation: Op, input: Input<Op>, signal: AbortSignal): Promise<Duplex>;
}

/** Where a forward listens and where it leads. */
export interface Route {
  reverse: boolean;
  bind: string;
  listenPort: number;
  /** The caller did not choose the listener's port, so any other will do when it is busy. */
  mayUseAnyPort: boolean;
  host: string;
  destinationPort: number;
}

export function planRoute(request: OpenForward, remote: Remote, apiPort: number): Route {
  const { port, localPort = port, host = "localhost", bind = "127.0.0.1", reverse = false } = request;
  const listenPort = reverse ? port : localPort;
  const destinationPort = reverse ? localPort : port;
  const mayUseAnyPort = !reverse && request.localPort === undefined;
  if (destinationPort === 0) {
    throw new MeshError("invalid_argument", "The destination's port cannot be 0.", {
      suggestion: "Give the port that the server listens on.",
    });
  }
  refuseApiPort(destinationPort, apiPort, HERE);
  if (!reverse) refuseApiPort(listenPort, apiPort, HERE);
  const route = { reverse, bind, listenPort, mayUseAnyPort, host, destinationPort };
  const isLoop = remote.isLocal && listenPort === destinationPort && ["localhost", bind].includes(host);
  if (!isLoop) return route;
  if (mayUseAnyPort) return { ...route, listenPort: 0 };
  throw new MeshError("invalid_argument", `Port ${port} would be forwarded to itself.`, {
    suggestion: "Listen on another port.",
  });
}
