import type { RequestOptions } from "node:http";
import type { Duplex } from "node:stream";
import { MeshError } from "../base/errors.js";
import { TIMEOUTS } from "../base/timeouts.js";
import { parseReply } from "../base/validate.js";
import { streamTimeout } from "../net/resume/stream.js";
import type { Destination } from "./caller.js";
import { clientHeaders, type ClientName } from "../base/client-name.js";
import { expectSuccess, readJson, send, toRequest, upgrade } from "./http.js";
import type { Input, Operation, Output } from "./operation.js";

/** Holds a full roster. */
const MAX_PEER_BODY = 16 * 1024 * 1024;

/** Options that make Node's HTTP client run one exchange on `stream`. */
export function over(stream: Duplex, client?: ClientName): RequestOptions {
  return { host: "mesh", headers: clientHeaders(client), createConnection: () => stream };
}

/** One JSON request on `stream`, with its reply bounded in size and time, and checked against its declaration. */
export async function callOn<Op extends Operation>(
  stream: Duplex,
  operation: Op,
  input: Input<Op>,
  deadlineMs = 10_000,
  client?: ClientName,
): Promise<Output<Op>> {
  const { body, ...line } = toRequest(operation.route, input);
  const exchange = async (): Promise<{ json: unknown }> => {
    const response = await expectSuccess(await send({ ...over(stream, client), ...line }, body));
    return { json: await readJson(response, MAX_PEER_BODY) };
  };
  let deadline: NodeJS.Timeout | undefined;
  const late = new Promise<void>((resolve) => (deadline = streamTimeout(stream, deadlineMs, resolve)));
  try {
    const answer = await Promise.race([exchange(), late]);
    if (!answer) throw new MeshError("link_lost", `The other machine did not answer within ${deadlineMs / 1000} s.`);
    return (operation.output ? parseReply(operation.output, answer.json) : answer.json) as Output<Op>;
  } catch (error) {
    throw error instanceof MeshError ? error : new MeshError("link_lost", "The link was lost before the answer came.");
  } finally {
    clearTimeout(deadline);
    stream.destroy();
  }
}

/** Turns `stream` into a framed stream. Throws `link_lost` when the request may have arrived but no answer came. */
export async function upgradeOn(stream: Duplex, path: string, machine: Destination, opening?: Buffer): Promise<Duplex> {
  const lost = (): MeshError => new MeshError("link_lost", `Lost contact with ${machine.name} before it answered.`);
  // Node's HTTP client would wait for ever on a stream that has already closed.
  if (stream.destroyed) throw lost();
  const deadline = streamTimeout(stream, TIMEOUTS.upgrade, () => stream.destroy());
  try {
    return await upgrade({ ...over(stream, machine.client), path }, opening);
  } catch (error) {
    stream.destroy();
    throw error instanceof MeshError ? error : lost();
  } finally {
    clearTimeout(deadline);
  }
}
