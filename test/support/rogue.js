// A peer that a test drives by hand, over real QUIC or in memory, with any key.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { encodeCode } from "../../dist/certs/codes.js";
import { Identity } from "../../dist/certs/identity.js";
import { MeshError } from "../../dist/daemon/base/errors.js";
import { MemoryNetwork } from "../../dist/daemon/net/memory/network.js";
import { QuicNetwork } from "../../dist/daemon/net/quic/network.js";
import { over } from "../../dist/daemon/rpc/call.js";
import { readBody, send } from "../../dist/daemon/rpc/http.js";
import { until } from "./wait.js";

export const PROTOCOL = { oldest: 1, newest: 1 };

export function identityOf(machine) {
  return Identity.fromPem(readFileSync(join(machine.meshHome, "identity.key"), "utf8"));
}

export function stateOf(machine) {
  return JSON.parse(readFileSync(join(machine.meshHome, "trust.json"), "utf8"));
}

/** For in-process daemons. */
export const startMemoryRogue = (t, identity) => startRogue(t, identity, MemoryNetwork);

export async function startRogue(t, identity = Identity.generate(), Network = QuicNetwork) {
  const network = new Network({
    isKnown: () => true,
    isKnownAddress: () => true,
    isKnownRelay: () => false,
    codeIssuer: () => undefined,
  });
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
    // A stranger that connects too often is turned away for a moment.
    const link = await until("a connection", () => dial(machine));
    try {
      return await ask(link, ...request);
    } finally {
      link.close(new MeshError("link_lost", "Done."));
    }
  }

  return { identity, id: identity.id, network, dial, ask, call };
}

export const SWITCH = "HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: mesh-stream\r\n\r\n";

export const json = (body, status = 200) =>
  `HTTP/1.1 ${status} X\r\nContent-Type: application/json\r\nContent-Length: ${Buffer.byteLength(JSON.stringify(body))}\r\n\r\n${JSON.stringify(body)}`;

/**
 * Makes a rogue answer hellos and pings as a daemon would, with `hello` merged into its own. Every other request goes
 * to its `lie(stream, firstChunk)`, and all that it is sent gathers in `heard`.
 */
export function answerAsDaemon(rogue, name) {
  const replies = {
    "/peer/trust": () => ({ name, capabilities: ["exec"] }),
    "/peer/hello": () => ({ hello: { protocol: PROTOCOL, instance: "1", ...rogue.hello } }),
  };
  Object.assign(rogue, { heard: "", links: new Set(), lie() {} });
  rogue.network.on("link", (link) => {
    rogue.links.add(link.once("close", () => rogue.links.delete(link)));
    link.on("datagram", (bytes) => link.sendDatagram(Buffer.from(JSON.stringify({ pong: JSON.parse(bytes).ping }))));
    link.on("stream", (stream) => {
      stream.on("data", (chunk) => (rogue.heard += chunk));
      stream.once("data", (chunk) => {
        const reply = replies[String(chunk).split(" ")[1]];
        if (reply) stream.end(json(reply()));
        else rogue.lie(stream, String(chunk));
      });
    });
  });
  return rogue;
}

/** A rogue whose connection code `machine` has redeemed: it has no rights there, but is talked to. */
export async function startLiar(t, machine, hello) {
  const rogue = await (machine.inProcess ? startMemoryRogue(t) : startRogue(t));
  const liar = Object.assign(answerAsDaemon(rogue, "liar"), { hello });
  const where = { addresses: [`127.0.0.1:${liar.network.port}`], relayUrl: null };
  const code = encodeCode({ kind: "connection", issuer: liar.id, secret: Buffer.alloc(16), ...where });
  // A daemon asks a new peer for its status by itself. That request must be over before a test holds or counts any.
  liar.lie = (stream) => stream.destroy();
  await machine.call("POST", "/v1/trust", { code });
  await until("the daemon's first look", () => liar.heard.includes("GET /v1/system"));
  return Object.assign(liar, { lie() {} });
}
