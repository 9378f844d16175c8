/** `mesh ssh-proxy`: an SSH server on this process's stdin and stdout. It must never be offered on a port. */
import { fstatSync } from "node:fs";
import { ignore } from "../daemon/base/async.js";
import { RECONNECT_SEC } from "../daemon/base/limits.js";
import { announceWaits } from "../daemon/client/watch-link.js";
import { requestedUser } from "./authentication.js";
import { DEFAULT_USER } from "./client-settings.js";
import { configuredUser } from "./configured-user.js";
import { Connection } from "./connection.js";
import { describeFailure, FAILED } from "./failure.js";
import { DisconnectReason, Message } from "./messages.js";
import { serveAll } from "./services.js";
import { reach } from "./target.js";
import { Transport } from "./transport.js";
import { ProtocolError } from "./wire.js";

/** `destination` is `[USER@]MACHINE`. Exits the process when the connection ends, which closes all its requests. */
export async function runProxy(destination: string, userConfig?: string): Promise<void> {
  const transport = new Transport(process.stdin, process.stdout);
  let status = 0;
  try {
    await Promise.race([transport.ended, admit(transport, destination, userConfig)]);
    await transport.ended;
  } catch (error) {
    report(transport, error);
    status = FAILED;
  }
  process.stdout.write("", () => process.exit(status));
}

/** What would fail every channel fails the login instead, so that `ssh -f -N` does not report success. */
async function admit(transport: Transport, destination: string, userConfig?: string): Promise<void> {
  const reaching = reach(destination.replace(/\.mesh$/i, ""));
  // A failure waits for the key exchange, during which ssh would report it as a broken one.
  reaching.catch(ignore);
  const sent = await requestedUser(transport);
  const user = sent === DEFAULT_USER ? userConfig && configuredUser(userConfig, destination) : sent;
  const target = await reaching;
  // The daemon refuses any user but the one who runs mesh there.
  if (user) await reach(`${user}@${target.machine}`);
  announceWaits(target.client, target.machine, RECONNECT_SEC.connection);
  serveAll(new Connection(transport), target);
  transport.send(Message.userauthSuccess);
}

/** ssh wraps the reason for a disconnect in words of its own, so the line goes to stderr where that is shown. */
function report(transport: Transport, error: unknown): void {
  const line = describeFailure(error);
  if (error instanceof ProtocolError) transport.disconnect(DisconnectReason.protocolError, line);
  else if (isStderrDiscarded()) transport.disconnect(DisconnectReason.byApplication, line);
  else process.stderr.write(`${line}\n`);
}

/** With ControlPersist, ssh gives its ProxyCommand the null device. */
function isStderrDiscarded(): boolean {
  return !process.stderr.isTTY && fstatSync(process.stderr.fd).isCharacterDevice();
}
