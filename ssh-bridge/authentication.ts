/** RFC 4252. Any method passes, as the client is a process of the same user. It is mesh that authenticates. */
import { Message } from "./messages.js";
import type { Transport } from "./transport.js";
import { ProtocolError, string } from "./wire.js";

/** Resolves with the user that the client asks for. The client then waits for `Message.userauthSuccess`. */
export function requestedUser(transport: Transport): Promise<string> {
  return new Promise((resolve) => {
    transport.onMessage = (type, message) => {
      if (type === Message.userauthRequest) resolve(message.text());
      else if (type === Message.serviceRequest && message.text() === "ssh-userauth") {
        transport.send(Message.serviceAccept, string("ssh-userauth"));
      } else throw new ProtocolError(`Message ${type} came before authentication.`);
      return true;
    };
  });
}
