/** Carries one TCP connection on one stream. */
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";

const NOTHING = Buffer.alloc(0);

/** Each direction ends by itself. When either side goes before both have ended, the other is cut too. */
export function join(socket: Socket, stream: Duplex): void {
  const onEnd = (): void => {
    // Node reports a reset that comes right behind data as a clean end. An empty write tells them apart.
    if (socket.writableEnded || socket.writableLength > 0) stream.end();
    else socket.write(NOTHING, (error) => error || stream.end());
  };
  if (socket.destroyed || stream.destroyed) {
    stream.destroy();
    return reset(socket);
  }
  socket.once("close", (hadError) => (!hadError && isComplete(socket)) || stream.destroy());
  stream.once("close", () => isComplete(stream) || reset(socket));
  if (socket.readableEnded) onEnd();
  else socket.once("end", onEnd).pipe(stream, { end: false });
  stream.pipe(socket);
}

/** So that a connection that was cut never looks whole. */
export function reset(socket: Socket): void {
  if (socket.destroyed) return;
  // Node cannot reset a socket in the middle of its shutdown, and would leak it. All its data has gone by then.
  if (socket.writableEnded && !socket.writableFinished && socket.writableLength === 0) socket.destroy();
  else socket.resetAndDestroy();
}

function isComplete(side: Duplex): boolean {
  return side.readableEnded && side.writableFinished;
}
