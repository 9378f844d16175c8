// Stands in for iroh's public relays and its stock relay server, which cannot run here. It speaks their protocol, but
// has no TLS and no discovery, and reports no addresses: it only notes who knocks at the port for that.
//
//   node stand-in-relay.js PORT...      with TOKEN set, it wants that bearer token
//
// A line `ADDRESS PORT` on stdin puts that address near one relay: the others answer its pings late.
import { createSocket } from "node:dgram";
import { createServer } from "node:http";
import { createInterface } from "node:readline";
import { WebSocketServer } from "ws";
import { PacketRouter } from "../../dist/daemon/net/relay/packet-router.js";
import { relayFrame, RelayFrame } from "../../dist/daemon/net/relay/protocol.js";

const { TOKEN } = process.env;
const sockets = new WebSocketServer({ noServer: true, handleProtocols: () => "iroh-relay-v2" });
const nearest = new Map();
createInterface(process.stdin).on("line", (line) => nearest.set(...line.split(" ")));

for (const port of process.argv.slice(2)) {
  const router = new PacketRouter(() => true);
  createServer(({ socket }, response) => {
    const isFar = (nearest.get(socket.remoteAddress) ?? port) !== port;
    setTimeout(() => response.writeHead(200, { "access-control-allow-origin": "*" }).end(), isFar ? 400 : 0);
  })
    .on("upgrade", (request, socket, head) =>
      sockets.handleUpgrade(request, socket, head, (client) => {
        if (!TOKEN || request.headers.authorization === `Bearer ${TOKEN}`) return router.serve(client, () => {});
        client.on("error", () => {}).send(relayFrame(RelayFrame.denied, 2, Buffer.from("no")), () => client.close());
      }),
    )
    .listen(Number(port), "0.0.0.0");
}
createSocket("udp4")
  .on("message", (_packet, { address }) => console.log(`QUIC from ${address}`))
  .bind(7842, () => console.log("up"));
