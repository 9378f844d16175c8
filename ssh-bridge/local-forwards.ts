/** Connections that the client asks the target to make: -L, -D, -W and -J. */
import type { Duplex } from "node:stream";
import { MeshError } from "../daemon/base/errors.js";
import type { Channel } from "./channel.js";
import type { Connection } from "./connection.js";
import type { Target } from "./target.js";
import type { Reader } from "./wire.js";

export function serveLocalForwards(connection: Connection, { client, machine }: Target): void {
  connection.serveChannel("direct-tcpip", async (fields, accept) => {
    const destination = { host: fields.text(), port: fields.uint32() };
    const stream = await client.stream("GET /v1/ports/connect", destination, { machine });
    joinChannel(stream, accept());
  });

  connection.serveChannel("direct-streamlocal@openssh.com", async (fields, accept) => {
    const stream = await client.stream("GET /v1/sockets/connect", { path: socketPath(fields) }, { machine });
    joinChannel(stream, accept());
  });
}

export function socketPath(fields: Reader): string {
  const path = fields.exactText();
  if (path === undefined) throw new MeshError("invalid_argument", "A socket's path must be UTF-8.");
  return path;
}

/** Each direction ends separately. SSH has no reset, so when one side closes, the other does once its data has gone. */
export function joinChannel(stream: Duplex, channel: Channel): void {
  const closeAfterOutput = (side: Duplex): unknown => side.end(() => side.destroy());
  channel.pipe(stream).pipe(channel);
  const onClose = (side: Duplex, action: () => void): unknown =>
    side.destroyed ? action() : side.once("close", action);
  onClose(stream, () => closeAfterOutput(channel));
  onClose(channel, () => closeAfterOutput(stream));
}
