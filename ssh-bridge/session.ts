/** Session channels (RFC 4254, section 6). */
import { messageFrame } from "../daemon/base/frames.js";
import { MeshError } from "../daemon/base/errors.js";
import { ExecFrame, feedStdin, followExec } from "../daemon/features/exec/frames.js";
import type { Channel } from "./channel.js";
import type { Connection } from "./connection.js";
import { describeFailure, FAILED } from "./failure.js";
import type { Target } from "./target.js";
import { uint32 } from "./wire.js";

/**
 * Serves a session's channel, and leaves it open. When it resolves, what it wrote is flushed and the session exits 0.
 * When it rejects, the user sees the error and the session exits 255.
 */
export type Subsystem = (channel: Channel, target: Target) => Promise<void>;

export function serveSessions(connection: Connection, target: Target, subsystems: Map<string, Subsystem>): void {
  connection.serveChannel("session", (_fields, accept) => {
    const channel = accept({ autoClose: false });
    const finish = (status: number): void => {
      channel.stderr.end(() => {
        channel.notify("exit-status", uint32(status));
        channel.end(() => channel.destroy());
      });
    };
    const fail = (error: unknown): void => {
      channel.stderr.write(`${describeFailure(error)}\n`);
      finish(FAILED);
    };
    channel.onRequest = (name, fields) => {
      const subsystem = name === "subsystem" && subsystems.get(fields.text());
      if (subsystem) subsystem(channel, target).then(() => finish(0), fail);
      else if (name === "exec") run(channel, target, fields.text()).then(finish, fail);
      else return false;
      return true;
    };
  });
}

async function run(channel: Channel, { client, machine }: Target, command: string): Promise<number> {
  const opening = messageFrame(ExecFrame.start, { command });
  const stream = await client.stream("GET /v1/exec/stream", {}, { machine, opening });
  feedStdin(stream, channel);
  const outcome = await followExec(stream, machine, {
    output(name, bytes) {
      (name === "stdout" ? channel : channel.stderr).write(bytes);
    },
  }).finally(() => stream.destroy());
  if (outcome.status === "unknown") throw new MeshError("link_lost", outcome.reason);
  return outcome.exitCode ?? FAILED;
}
