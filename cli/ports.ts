/** The ports and addresses that `mesh forward` and `mesh pipe` are given. */
import { isIP } from "node:net";
import { InvalidArgumentError } from "commander";

export interface Ports {
  listenPort?: number;
  host?: string;
  port: number;
}

function readPorts(text: string): Ports | undefined {
  const [, first, bracketed, name, last] = /^(?:(\d+):)?(?:\[([^\]]+)\]:|([\w.-]+):)?(\d+)$/.exec(text) ?? [];
  const listenPort = first === undefined ? undefined : Number(first);
  const port = Number(last);
  const isValid = port >= 1 && port <= 65_535 && (listenPort ?? 0) <= 65_535;
  return isValid ? { listenPort, host: bracketed ?? name, port } : undefined;
}

export function parsePorts(text: string): Ports {
  const ports = readPorts(text);
  if (ports) return ports;
  throw new InvalidArgumentError("Give [LOCALPORT:][HOST:]PORT with ports up to 65535, such as 8888 or 9000:db:5432.");
}

export function parseDestination(text: string): Ports {
  const ports = readPorts(text);
  if (ports && ports.listenPort === undefined) return ports;
  throw new InvalidArgumentError("Give [HOST:]PORT with a port from 1 to 65535, such as 22 or db:5432.");
}

export function parseBind(text: string): string {
  const address = text === "localhost" ? "127.0.0.1" : text.replace(/^\[(.*)\]$/, "$1");
  if (isIP(address)) return address;
  throw new InvalidArgumentError("Give an IP address of the machine that listens, or 0.0.0.0 for all of them.");
}
