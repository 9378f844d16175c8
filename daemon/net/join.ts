/** Carries one TCP or Unix connection on one stream. */
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";

/** Each direction ends separately. If one side closes before both directions have ended, the other side is reset. */
export function join(socket: Socket, stream: Duplex): void {
  const endStream = (error?: Error | null): void => {
    if (!error) stream.end();
  };
  const onEnd = (): void => {
    // Node reports a reset that comes right behind data as a clean end. An empty write tells them apart.
    if (socket.writableEnded || socket.writableLength > 0 || !isTcp(socket)) endStream();
    else socket.write(Buffer.alloc(0), endStream);
  };
  if (socket.destroyed || stream.destroyed) {
    stream.destroy();
    return reset(socket);
  }
  socket.once("close", (hadError) => {
    if (hadError || !isComplete(socket)) stream.destroy();
  });
  stream.once("close", () => {
    if (!isComplete(stream)) reset(socket);
  });
  if (socket.readableEnded) onEnd();
  else socket.once("end", onEnd).pipe(stream, { end: false });
  stream.pipe(socket);
}

/** Sends a TCP reset, so that an interrupted connection never looks complete. */
export function reset(socket: Socket): void {
  if (socket.destroyed) return;
  // Node cannot reset a socket in the middle of its shutdown, and would leak it. All its data has gone by then.
  const isShuttingDown = socket.writableEnded && !socket.writableFinished && socket.writableLength === 0;
  if (isShuttingDown || !isTcp(socket)) socket.destroy();
  else socket.resetAndDestroy();
}

/** A Unix socket has no reset, and even an empty write to it fails once its peer has closed. */
function isTcp(socket: Socket): boolean {
  return socket.localPort !== undefined;
}

function isComplete(side: Duplex): boolean {
  return side.readableEnded && side.writableFinished;
}
