/** Session channels (RFC 4254, section 6). Each runs one command, shell or subsystem. */
import { MeshError } from "../daemon/base/errors.js";
import type { ExecExit } from "../daemon/features/exec/frames.js";
import { SESSIONS_FEATURE } from "../daemon/features/ssh-sessions/frames.js";
import type { Channel } from "./channel.js";
import type { Connection } from "./connection.js";
import { describeFailure, FAILED } from "./failure.js";
import { runPlainCommand } from "./plain-command.js";
import { runProgram } from "./remote-program.js";
import { SessionSettings } from "./session-settings.js";
import type { Target } from "./target.js";
import { boolean, string, uint32, type Reader } from "./wire.js";

/**
 * Serves a session's channel, and leaves it open. When it resolves, what it wrote is flushed and the session exits 0.
 * When it rejects, the user sees the error and the session exits 255.
 */
export type Subsystem = (channel: Channel, target: Target) => Promise<void>;

type Exit = Pick<ExecExit, "exitCode" | "signal">;

export function serveSessions(connection: Connection, target: Target, subsystems: Map<string, Subsystem>): void {
  const run = target.link.features.includes(SESSIONS_FEATURE) ? runProgram : runPlainCommand;

  connection.serveChannel("session", (_fields, accept) => {
    const channel = accept({ autoClose: false });
    const settings = new SessionSettings(target);
    const request = { connection, channel, target, settings };

    /** What the request starts, if it starts anything. */
    function workFor(name: string, fields: Reader): (() => Promise<Exit>) | undefined {
      if (name === "shell") return () => run({ ...request, command: undefined });
      if (name === "exec") {
        const command = fields.exactText();
        return () => (command === undefined ? Promise.reject(notUtf8()) : run({ ...request, command }));
      }
      const subsystem = name === "subsystem" ? subsystems.get(fields.text()) : undefined;
      return subsystem && (() => subsystem(channel, target).then(() => ({ exitCode: 0, signal: null })));
    }

    channel.onRequest = (name, fields) => {
      const work = workFor(name, fields);
      if (!work) return settings.apply(name, fields);
      channel.onRequest = () => false;
      work().then(
        (exit) => finish(channel, exit),
        (error: unknown) => fail(channel, error, settings.terminal !== undefined),
      );
      return true;
    };
  });
}

async function fail(channel: Channel, error: unknown, hasTerminal: boolean): Promise<void> {
  if (channel.destroyed) return;
  // The client's terminal is in raw mode while a session has one.
  const line = describeFailure(error) + (hasTerminal ? "\r\n" : "\n");
  // A channel can carry nothing after its EOF. This process shares its stderr with the client.
  (channel.stderr.writable ? channel.stderr : process.stderr).write(line);
  await finish(channel, { exitCode: FAILED, signal: null });
}

async function finish(channel: Channel, { exitCode, signal }: Exit): Promise<void> {
  // A client may stop listening at the EOF, so the status goes first where it can.
  await channel.flushed();
  if (signal) channel.notify("exit-signal", string(signal.slice("SIG".length)), boolean(false), string(""), string(""));
  else channel.notify("exit-status", uint32(portableStatus(exitCode ?? FAILED)));
  await channel.endOutput();
  channel.destroy();
}

/** Windows has codes such as 256, which ssh's own exit status would wrap round to success. */
function portableStatus(code: number): number {
  return code > 0 && code % 256 === 0 && process.platform !== "win32" ? 1 : code;
}

function notUtf8(): MeshError {
  return new MeshError("invalid_argument", "The command holds bytes that are not UTF-8, and was not run.", {
    suggestion: "Write such bytes as escapes that the shell there expands, such as $'\\xe9'.",
  });
}
