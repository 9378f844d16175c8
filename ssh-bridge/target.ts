import type { DaemonClient } from "../daemon/client/client.js";

/** The machine that a connection leads to. `client.stream` and `client.fetch` load no schemas, and `client.call` does. */
export interface Target {
  client: DaemonClient;
  machine: string;
}
