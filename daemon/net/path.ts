import { BlockList } from "node:net";
import { networkInterfaces, type NetworkInterfaceInfo } from "node:os";
import { formatHost, parseSocketAddress } from "../../certs/addresses.js";
import type { Route } from "./link.js";

export type PathKind = "lan" | "direct" | "relay";

const PRIVATE_IPV4 = ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "169.254.0.0/16", "127.0.0.0/8"];
const PRIVATE_IPV6 = ["::1/128", "fc00::/7", "fe80::/10"];
const PRIVATE_RANGES = subnets([...PRIVATE_IPV4, ...PRIVATE_IPV6]);

export function pathKind(route: Route): PathKind {
  if (route.isRelay) return "relay";
  if (isPrivateAddress(route.address)) return "lan";
  // IPv6 hosts on one LAN talk over public addresses, in a subnet that they share.
  const ownSubnets = localAddresses().flatMap(({ family, cidr }) => (family === "IPv6" && cidr ? cidr : []));
  return isWithin(subnets(ownSubnets), route.address) ? "lan" : "direct";
}

export function localAddresses(): NetworkInterfaceInfo[] {
  return Object.values(networkInterfaces()).flatMap((addresses) => addresses ?? []);
}

export function isPrivateAddress(socketAddress: string): boolean {
  return isWithin(PRIVATE_RANGES, socketAddress);
}

/** The IP of a socket address, without brackets. */
export function hostOf(socketAddress: string): string | undefined {
  const parsed = parseSocketAddress(socketAddress);
  return parsed && formatHost(parsed.ip).replace(/[[\]]/g, "");
}

function isWithin(ranges: BlockList, socketAddress: string): boolean {
  const host = hostOf(socketAddress);
  return host !== undefined && ranges.check(host, familyOf(host));
}

function subnets(cidrs: string[]): BlockList {
  const list = new BlockList();
  for (const [address = "", bits] of cidrs.map((cidr) => cidr.split("/"))) {
    list.addSubnet(address, Number(bits), familyOf(address));
  }
  return list;
}

function familyOf(ip: string): "ipv4" | "ipv6" {
  return ip.includes(":") ? "ipv6" : "ipv4";
}
