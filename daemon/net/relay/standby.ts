import type { IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import { WebSocketServer } from "ws";
import { ignore } from "../../base/async.js";
import { MAX_FRAME_BYTES, parseClientFrame, relayFrame, RelayFrame } from "./protocol.js";

const sockets = new WebSocketServer({ noServer: true, clientTracking: false, maxPayload: MAX_FRAME_BYTES });

/** A relay with nobody else on it: it answers pings and drops packets. */
export function serveEmptyRelay(request: IncomingMessage, socket: Socket): void {
  sockets.handleUpgrade(request, socket, Buffer.alloc(0), (client) => {
    client.on("error", ignore).on("message", (frame: Buffer) => {
      if (parseClientFrame(frame)?.kind === "ping") client.send(relayFrame(RelayFrame.pong, frame.subarray(1)));
    });
    client.send(relayFrame(RelayFrame.accepted));
  });
}
