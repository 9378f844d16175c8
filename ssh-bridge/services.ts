/** All that a client can ask for. Anything else is declined. */
import type { Connection } from "./connection.js";
import { serveSessions, type Subsystem } from "./session.js";
import { serveSftp } from "./sftp.js";
import type { Target } from "./target.js";

const SUBSYSTEMS = new Map<string, Subsystem>([["sftp", serveSftp]]);

export function serveAll(connection: Connection, target: Target): void {
  serveSessions(connection, target, SUBSYSTEMS);
}
