/** Connects to Unix sockets that a caller names, and listens on them. */
import { once } from "node:events";
import { chmod, link, lstat, mkdtemp, rm, unlink } from "node:fs/promises";
import { connect, type Server, type Socket } from "node:net";
import { dirname, join } from "node:path";
import { ignore } from "../../../base/async.js";
import { errnoOf, MeshError } from "../../../base/errors.js";
import { onDisk } from "../../../platform/disk.js";
import { fileError } from "../../../platform/file-errors.js";
import type { Paths } from "../../../platform/paths.js";
import type { Caller } from "../../../rpc/caller.js";
import { createListener } from "../sockets.js";
import type { Bind } from "./listeners.js";

/** Node cuts a longer path short without a word. */
const MAX_PATH_BYTES = process.platform === "linux" ? 107 : 103;
/** Where ssh-sessions/server/agent-socket.ts puts them. */
const AGENT_SOCKET = /\/mesh-ssh-\w{6}\/agent$/;

export async function dialSocket(typed: string, paths: Paths, caller: Caller): Promise<Socket> {
  const path = await resolve(typed, paths, caller, true);
  const socket = connect({ path, allowHalfOpen: true }).on("error", ignore);
  try {
    await once(socket, "connect", { signal: caller.signal });
    return socket;
  } catch (error) {
    socket.destroy();
    if (errnoOf(error) === "EACCES") throw fileError(error, path);
    throw new MeshError("port_refused", `No server answers at the socket ${path} (${errnoOf(error)}).`, {
      suggestion: "Start the server, or check the socket's path on that machine.",
    });
  }
}

export function bindSocket(typed: string, paths: Paths, caller: Caller): Bind {
  return async (onConnection) => {
    const path = await resolve(typed, paths, caller, false);
    return { address: { path }, close: await listenAt(path, createListener().on("connection", onConnection), caller) };
  };
}

/**
 * Returns the function that stops it. The socket is made in a private folder and then linked to its name. So nobody
 * else can connect before its mode is set, and it replaces no file.
 */
async function listenAt(path: string, server: Server, caller: Caller): Promise<() => unknown> {
  const bind = async (): Promise<bigint> => {
    const folder = await mkdtemp(join(dirname(path), "."));
    try {
      const draft = join(folder, "s");
      requireShort(draft, path);
      await once(server.listen(draft), "listening");
      await chmod(draft, 0o600);
      const { ino } = await lstat(draft, { bigint: true });
      await link(draft, path);
      return ino;
    } finally {
      await rm(folder, { recursive: true, force: true });
    }
  };
  const remove = async (ino: bigint): Promise<void> => {
    // Another server may have taken the name since.
    if ((await lstat(path, { bigint: true })).ino === ino) await unlink(path);
  };
  try {
    const ino = await onDisk(path, bind, { caller, discard: (late) => remove(late).finally(() => server.close()) });
    // While the server is open its file's number cannot pass to another file.
    return () =>
      onDisk(path, () => remove(ino))
        .catch(ignore)
        .finally(() => server.close());
  } catch (error) {
    server.close();
    if (errnoOf(error) !== "EEXIST") throw fileError(error, errnoOf(error) === "ENOENT" ? dirname(path) : path);
    throw new MeshError("port_in_use", `Cannot listen at ${path}: it already exists.`, {
      suggestion: "Remove it on that machine, or choose another path.",
    });
  }
}

async function resolve(typed: string, paths: Paths, caller: Caller, followLast: boolean): Promise<string> {
  caller.note({ path: typed });
  if (process.platform === "win32") {
    throw new MeshError("unsupported_platform", "mesh cannot use a Unix socket on Windows.", {
      suggestion: "Forward a TCP port.",
    });
  }
  const path = await paths.resolve(typed, { caller, followLast });
  caller.note({ path });
  if (AGENT_SOCKET.test(path)) throw new MeshError("path_protected", `${typed} is the SSH agent of a session.`);
  requireShort(path, path);
  return path;
}

function requireShort(used: string, path: string): void {
  if (Buffer.byteLength(used) <= MAX_PATH_BYTES) return;
  throw new MeshError("invalid_argument", `${path} is too long a path for a socket.`, {
    suggestion: "Choose a folder with a shorter path.",
  });
}
