import type { RequestOptions } from "node:http";
import type { Duplex } from "node:stream";
import { within } from "../base/async.js";
import { MeshError } from "../base/errors.js";
import { checkReply, type Input, type MachineKey, type PeerKey, type Reply } from "../operations.js";
import { expectSuccess, readJson, requestLine, send, upgrade, type Scalars } from "./http.js";

/** Holds a full roster. */
const MAX_PEER_BODY = 16 * 1024 * 1024;

/** Options that make Node's HTTP client run one exchange on `stream`. */
export function over(stream: Duplex): RequestOptions {
  return { host: "mesh", createConnection: () => stream };
}

/** One JSON request on `stream`, with its reply bounded in size and time, and checked against the contract. */
export async function callOn<K extends PeerKey | MachineKey>(
  stream: Duplex,
  key: K,
  input: Input<K>,
  deadlineMs = 10_000,
): Promise<Reply<K>> {
  const { params, query, body } = input as { params?: Scalars; query?: Scalars; body?: unknown };
  const exchange = async (): Promise<{ json: unknown }> => {
    const response = await expectSuccess(await send({ ...over(stream), ...requestLine(key, params, query) }, body));
    return { json: await readJson(response, MAX_PEER_BODY) };
  };
  try {
    const answer = await within(deadlineMs, exchange());
    if (!answer) throw new MeshError("link_lost", `The other machine did not answer within ${deadlineMs / 1000} s.`);
    return checkReply(key, answer.json);
  } catch (error) {
    throw error instanceof MeshError ? error : new MeshError("link_lost", "The link was lost before the answer came.");
  } finally {
    stream.destroy();
  }
}

export const UPGRADE_DEADLINE_MS = 30_000;

/** Turns `stream` into a framed stream. Throws `link_lost` when the request may have arrived but no answer came. */
export async function upgradeOn(stream: Duplex, path: string, machine: string, opening?: Buffer): Promise<Duplex> {
  const deadline = setTimeout(() => stream.destroy(), UPGRADE_DEADLINE_MS);
  try {
    return await upgrade({ ...over(stream), path }, opening);
  } catch (error) {
    stream.destroy();
    throw error instanceof MeshError
      ? error
      : new MeshError("link_lost", `Lost contact with ${machine} before it answered.`);
  } finally {
    clearTimeout(deadline);
  }
}
