/** The socket behind a session's SSH_AUTH_SOCK. */
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { createServer, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { ignore } from "../../../base/async.js";
import { errnoOf, MeshError, messageOf } from "../../../base/errors.js";
import { MAX_AGENT_CONNECTIONS } from "../agent-connections.js";

/** A socket's whole path must fit in 104 bytes on macOS. */
const MAX_PARENT_BYTES = 70;

export interface AgentSocket {
  path: string;
  close(): Promise<void>;
}

/** It lies in a new folder that only this user can enter. */
export async function listenForAgent(onConnection: (socket: Socket) => void): Promise<AgentSocket> {
  if (process.platform === "win32") {
    throw new MeshError("unsupported_platform", "mesh cannot forward an SSH agent to Windows.", {
      suggestion: "Connect without it: ssh -a",
    });
  }
  const parent = Buffer.byteLength(tmpdir()) > MAX_PARENT_BYTES ? "/tmp" : tmpdir();
  const server = createServer({ allowHalfOpen: true }, onConnection);
  server.maxConnections = MAX_AGENT_CONNECTIONS;
  let folder: string | undefined;
  const close = async (): Promise<void> => {
    server.close();
    if (folder) await rm(folder, { recursive: true, force: true }).catch(ignore);
  };
  try {
    folder = await mkdtemp(join(parent, "mesh-ssh-"));
    const path = join(folder, "agent");
    await once(server.listen(path), "listening");
    server.on("error", ignore);
    return { path, close };
  } catch (error) {
    await close();
    throw new MeshError(
      "io_failed",
      `No agent socket could be made in ${parent}: ${errnoOf(error) ?? messageOf(error)}.`,
    );
  }
}
