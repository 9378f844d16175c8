// A peer that a test drives by hand, over real QUIC, with any key.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { Identity } from "../../dist/certs/identity.js";
import { MeshError } from "../../dist/daemon/api/errors.js";
import { readBody, send } from "../../dist/daemon/api/exchange.js";
import { over } from "../../dist/daemon/fleet/peer-call.js";
import { Network } from "../../dist/daemon/net/network.js";

export const PROTOCOL = { oldest: 1, newest: 1 };

export function identityOf(machine) {
  return Identity.fromPem(readFileSync(join(machine.meshHome, "identity.key"), "utf8"));
}

export function stateOf(machine) {
  return JSON.parse(readFileSync(join(machine.meshHome, "trust.json"), "utf8"));
}

export async function startRogue(t, identity = Identity.generate()) {
  const network = new Network({ isKnown: () => true, isKnownAddress: () => true });
  await network.bind(identity, { usePublic: false, urls: [], isOff: true }, { setting: 0 });
  t.teardown(() => network.close(new MeshError("link_lost", "The test is over.")));

  async function dial(machine) {
    const { id, port } = await machine.call("GET", "/v1/daemon");
    return network.dial(id, { addresses: [`127.0.0.1:${port}`], relayUrl: null });
  }

  async function ask(link, method, path, body, headers) {
    const stream = await link.open();
    try {
      const response = await send({ ...over(stream), method, path, headers }, body);
      const text = (await readBody(response)).toString();
      return { status: response.statusCode, text, body: text ? JSON.parse(text) : undefined };
    } finally {
      stream.destroy();
    }
  }

  /** One request on a connection of its own. */
  async function call(machine, ...request) {
    const link = await dial(machine);
    try {
      return await ask(link, ...request);
    } finally {
      link.close(new MeshError("link_lost", "Done."));
    }
  }

  return { identity, id: identity.id, network, dial, ask, call };
}
