/** `mesh ssh-proxy`: an SSH server on this process's stdin and stdout. It must never be offered on a port. */
import { DaemonClient } from "../daemon/client/client.js";
import { requestedUser } from "./authentication.js";
import { Connection } from "./connection.js";
import { describeFailure, FAILED } from "./failure.js";
import { DisconnectReason, Message } from "./messages.js";
import { serveAll } from "./services.js";
import { Transport } from "./transport.js";
import { ProtocolError } from "./wire.js";

/** `destination` is `[USER@]MACHINE`. Exits the process when the connection ends, which closes all its requests. */
export async function runProxy(destination: string): Promise<void> {
  const transport = new Transport(process.stdin, process.stdout);
  let status = 0;
  try {
    await Promise.race([transport.ended, admit(transport, destination)]);
    await transport.ended;
  } catch (error) {
    const reason = error instanceof ProtocolError ? DisconnectReason.protocolError : DisconnectReason.byApplication;
    transport.disconnect(reason, describeFailure(error));
    status = FAILED;
  }
  process.stdout.write("", () => process.exit(status));
}

async function admit(transport: Transport, destination: string): Promise<void> {
  const machine = destination.slice(destination.lastIndexOf("@") + 1).replace(/\.mesh$/i, "");
  await requestedUser(transport);
  serveAll(new Connection(transport), { client: new DaemonClient(), machine });
  transport.send(Message.userauthSuccess);
}
