/** All that a client can ask for. Anything else is declined. */
import type { Connection } from "./connection.js";
import { serveLocalForwards } from "./local-forwards.js";
import { serveRemoteForwards } from "./remote-forwards.js";
import { serveSessions, type Subsystem } from "./session.js";
import { serveSftp } from "./sftp.js";
import type { Target } from "./target.js";

const SUBSYSTEMS = new Map<string, Subsystem>([["sftp", serveSftp]]);

export function serveAll(connection: Connection, target: Target): void {
  serveSessions(connection, target, SUBSYSTEMS);
  serveLocalForwards(connection, target);
  serveRemoteForwards(connection, target);
}
