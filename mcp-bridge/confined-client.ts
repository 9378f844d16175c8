import type { IncomingMessage } from "node:http";
import { MeshError } from "../daemon/base/errors.js";
import { DaemonClient } from "../daemon/client/client.js";
import type { LocalKey, MachineKey, Reply } from "../daemon/operations.js";

type Call<K extends LocalKey | MachineKey> = Parameters<typeof DaemonClient.prototype.call<K>>[1];
type Fields = Record<string, unknown>;

/** Lists in replies, and the field of each item that says which machine it is about. */
const LISTS: Record<string, string> = { machines: "id", sessions: "machineId", forwards: "machineId", guests: "id" };

/**
 * Confines the bridge to some machines. It works beneath the tools, on the requests themselves, so that a new tool is
 * confined without knowing it: a request that names no machine, and is not known to be harmless, is refused.
 */
export class ConfinedClient extends DaemonClient {
  readonly #open = new DaemonClient(this.home);
  /** Transfers and forwards that this bridge started, or was shown. */
  readonly #handles = new Set<unknown>();

  constructor(private readonly names: readonly string[]) {
    super();
  }

  override async call<K extends LocalKey | MachineKey>(key: K, call: Call<K>): Promise<Reply<K>> {
    const allowed = await this.#allowedIds();
    const reply = (await this.#open.call(key, await this.#confine(key, call, allowed))) as Fields;
    for (const [list, field] of Object.entries(LISTS)) {
      // What one machine lists is all its own, and has been let through.
      if ("machine" in call || !Array.isArray(reply[list])) continue;
      reply[list] = (reply[list] as Fields[]).filter((item) => allowed.includes(item[field] as string));
      for (const others of ["unreachable", "warnings"]) if (others in reply) reply[others] = [];
    }
    for (const item of [reply, ...((reply.forwards ?? []) as Fields[])])
      this.#handles.add(item.transferId ?? item.forwardId ?? item.id);
    return reply as Reply<K>;
  }

  override async fetch<K extends LocalKey | MachineKey>(key: K, call: Call<K>): Promise<IncomingMessage> {
    return this.#open.fetch(key, await this.#confine(key, call, await this.#allowedIds()));
  }

  async #confine<K extends LocalKey | MachineKey>(
    key: K,
    call: Call<K>,
    allowed: (string | undefined)[],
  ): Promise<Call<K>> {
    const { params = {}, body = {}, ...rest } = call as { params?: Fields; body?: Fields };
    const [top, path, fields] = [{ ...rest } as Fields, { ...params }, { ...body }];
    // A reverse forward opens a port of this machine to the other.
    if (fields.reverse && !allowed.includes(await this.#idOf("local")))
      throw this.#refusal("expose a port of this machine");
    let isCovered = ["GET /v1/machines", "GET /v1/sessions", "GET /v1/forwards"].includes(key);
    for (const [holder, name] of [
      [top, "machine"],
      [path, "machine"],
      [fields, "machine"],
      [fields, "sourceMachine"],
      [fields, "destMachine"],
    ] as const) {
      const typed = holder[name];
      if (typeof typed !== "string") continue;
      // The request goes on by id, so that what was checked is what is used.
      const id = await this.#idOf(typed);
      if (!allowed.includes(id)) throw this.#refusal(`use ${typed}`);
      holder[name] = id;
      isCovered = true;
    }
    if (!isCovered && !this.#handles.has(params.transfer ?? params.forward ?? key)) throw this.#refusal("do that");

    return { ...top, params: path, ...("body" in call && { body: fields }) } as unknown as typeof call;
  }

  async #allowedIds(): Promise<(string | undefined)[]> {
    return (await Promise.all(this.names.map((name) => this.#idOf(name)))).filter((id) => id !== undefined);
  }

  async #idOf(machine: string): Promise<string | undefined> {
    try {
      return (await this.#open.call("GET /v1/machines/:machine", { params: { machine } })).id;
    } catch (error) {
      if (MeshError.from(error).is("machine_unknown", "machine_ambiguous")) return undefined;
      throw error;
    }
  }

  #refusal(what: string): MeshError {
    return new MeshError("not_permitted", `This bridge is confined to ${this.names.join(", ")}, and may not ${what}.`, {
      suggestion: "Tell the user. Only they can change the bridge's --machines.",
    });
  }
}
