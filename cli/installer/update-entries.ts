/** A program that an upgrade runs from the new build. It updates the MCP entries and the ssh config, and prints warnings. */
import { messageOf } from "../../daemon/base/errors.js";
import { meshHome } from "../../daemon/client/client.js";
import { install, registeredBridges } from "../../mcp-bridge/registration/registrar.js";
import { print } from "../output.js";
import * as ssh from "../ssh/user-config.js";

for (const { id } of registeredBridges(meshHome())) {
  for (const { error } of (await install({ client: id })).changes) if (error) print(error.message);
}
if (ssh.installedHome() === meshHome()) await ssh.install().catch((error: unknown) => print(messageOf(error)));
