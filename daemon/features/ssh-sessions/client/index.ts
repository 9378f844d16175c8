import { createSocket } from "node:dgram";
import { once } from "node:events";
import { isIPv6 } from "node:net";
import { parseSocketAddress } from "../../../../certs/addresses.js";
import type { Directory } from "../../../fleet/directory/directory.js";
import type { Network } from "../../../net/link.js";
import { hostOf, isPrivateAddress } from "../../../net/path.js";
import type { Named } from "../../../rpc/caller.js";
import type { MachineClient } from "../../../rpc/machine-client.js";
import type { Router } from "../../../rpc/router.js";
import * as api from "../api.js";

const UNKNOWN: api.Endpoint = { ip: "0.0.0.0", port: 0 };

interface Dependencies {
  machines: MachineClient;
  directory: Pick<Directory, "describe" | "linkTo">;
  network: Pick<Network, "port">;
}

export function serveConnection(router: Router, { machines, directory, network }: Dependencies): void {
  async function endpointOf(machine: Named): Promise<api.Endpoint> {
    const { isLocal, addresses } = directory.describe(machine);
    if (isLocal) return { ip: "127.0.0.1", port: network.port };
    const route = (await directory.linkTo(machine)).route();
    const reported = addresses.find((address) => !isPrivateAddress(address)) ?? addresses[0];
    const address = (route && !route.isRelay ? route.address : reported) ?? "";
    const ip = hostOf(address);
    const port = parseSocketAddress(address)?.port;
    return ip && port ? { ip, port } : UNKNOWN;
  }

  router.serve(api.connect, async (request, caller) => {
    const machine = machines.resolve(request.machine, caller);
    const { version, features } = (await machines.connect(machine)).release;
    const remote = await endpointOf(machine);
    const local = { ip: await sourceIpFor(remote), port: network.port };
    return { id: machine.id, name: machine.name, version, features: [...features], local, remote };
  });
}

/** Connecting a UDP socket makes the system choose a route, and sends nothing. */
async function sourceIpFor({ ip, port }: api.Endpoint): Promise<string> {
  const socket = createSocket(isIPv6(ip) ? "udp6" : "udp4");
  try {
    socket.connect(port, ip);
    await once(socket, "connect");
    return socket.address().address;
  } catch {
    return UNKNOWN.ip;
  } finally {
    socket.close();
  }
}
