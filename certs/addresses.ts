/** IP addresses as text and as bytes. A socket address is `1.2.3.4:8781` or `[::1]:8781`. */

/** The most addresses that are kept for one machine. */
export const MAX_ADDRESSES = 16;

export interface SocketAddress {
  ip: Buffer;
  port: number;
}

export function parseIp(text: string): Buffer | undefined {
  if (/^((0|[1-9]\d{0,2})\.){3}(0|[1-9]\d{0,2})$/.test(text)) {
    const parts = text.split(".").map(Number);
    return parts.every((part) => part < 256) ? Buffer.from(parts) : undefined;
  }
  if (!/^[0-9a-f:.]+$/i.test(text) || !URL.canParse(`http://[${text}]`)) return undefined;
  const halves = new URL(`http://[${text}]`).hostname.slice(1, -1).split("::");
  const [left = [], right = []] = halves.map((half) => (half ? half.split(":") : []));
  const groups = [...left, ...Array<string>(8 - left.length - right.length).fill("0"), ...right];
  return Buffer.from(groups.map((group) => group.padStart(4, "0")).join(""), "hex");
}

/** IPv6 comes in brackets, as a URL or socket address needs it. */
export function formatHost(ip: Buffer): string {
  if (ip.length === 4) return ip.join(".");
  return new URL(`http://[${ip.toString("hex").replace(/(.{4})(?!$)/g, "$1:")}]`).hostname;
}

export function parseSocketAddress(text: string): SocketAddress | undefined {
  const match = /^(?:\[([^\]%]*:[^\]%]*)(?:%\w+)?\]|([\d.]+)):(\d{1,5})$/.exec(text);
  const ip = match && parseIp(match[1] ?? match[2] ?? "");
  const port = Number(match?.[3]);
  return ip && port > 0 && port < 65536 ? { ip, port } : undefined;
}

export function formatSocketAddress({ ip, port }: SocketAddress): string {
  return `${formatHost(ip)}:${port}`;
}
