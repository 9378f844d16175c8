import { MeshError } from "../../../base/errors.js";
import { TIMEOUTS } from "../../../base/timeouts.js";
import type { Directory } from "../../../fleet/directory/directory.js";
import { callOn } from "../../../rpc/call.js";
import type { Connection, Destination } from "../../../rpc/machine-client.js";
import * as api from "../api.js";

/** Refuses `USER@MACHINE` unless that user runs mesh there, since work runs as no one else. */
export class Users {
  /** A daemon keeps its user for as long as it runs, and a link ends with it. */
  readonly #byLink = new WeakMap<object, string>();

  constructor(private readonly directory: Pick<Directory, "describe">) {}

  /** `link` is what carries `connection`. The machine is asked once for each. */
  async require(machine: Destination, link: object, connection: Connection): Promise<void> {
    const { name, user: wanted } = machine;
    if (wanted === undefined) return;
    const user = this.#byLink.get(link) ?? (await this.#ask(name, connection));
    this.#byLink.set(link, user);
    const ignoresCase = this.directory.describe(machine).platform === "win32";
    if (ignoresCase ? wanted.toLowerCase() === user.toLowerCase() : wanted === user) return;
    const forRoot = wanted === "root" ? " For root, see mesh exec --elevated." : "";
    throw new MeshError("not_permitted", `mesh on ${name} runs as ${user}, and cannot act as ${wanted}.`, {
      suggestion: `Leave out the user, or name ${user}.${forRoot}`,
      details: { user },
    });
  }

  async #ask(name: string, connection: Connection): Promise<string> {
    try {
      return (await callOn(await connection.open(), api.measure, {}, TIMEOUTS.status)).user;
    } catch (error) {
      // The caller's own request has not been sent, so its outcome is known.
      if (!MeshError.from(error).is("link_lost")) throw error;
      throw new MeshError("machine_offline", `${name} did not say who runs mesh there. Nothing was run on it.`);
    }
  }
}
