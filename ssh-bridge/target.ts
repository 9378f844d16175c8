import { MeshError } from "../daemon/base/errors.js";
import { DaemonClient, type OutputAt } from "../daemon/client/client.js";

/** The machine that a connection leads to. */
export interface Target {
  /** Its `stream` and `fetch` load no schemas. Its `call` does, when it is given a machine. */
  client: DaemonClient;
  /** The machine's id, so that a connection stays with it when names change. */
  machine: string;
  /** For messages. */
  name: string;
  link: OutputAt<"GET /v1/machines/:machine/connection">;
}

/** Throws when the daemon is not running, or the machine is unknown or out of reach. */
export async function reach(machine: string): Promise<Target> {
  const client = new DaemonClient();
  client.name = "ssh";
  const link = await client.call("GET /v1/machines/:machine/connection", { machine }).catch((error: unknown) => {
    if (!MeshError.from(error).is("not_found")) throw error;
    throw new MeshError("version_mismatch", "The mesh daemon here is older than this program.", {
      suggestion: "Restart it: mesh restart",
    });
  });
  return { client, machine: link.id, name: link.name, link };
}
