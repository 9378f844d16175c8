import { readFile } from "node:fs/promises";
import type { Socket } from "node:net";
import { endianness } from "node:os";

/**
 * Whether a connection to 127.0.0.1 may come from a user other than this one and root. Only Linux tells, in
 * /proc/net/tcp; elsewhere the answer is no.
 */
export async function isFromOtherUser({ localPort = 0, remotePort = 0, remoteAddress }: Socket): Promise<boolean> {
  if (process.platform !== "linux") return false;
  if (remoteAddress !== "127.0.0.1") return true;
  const host = endianness() === "LE" ? "0100007F" : "7F000001";
  const address = (port: number): string => `${host}:${port.toString(16).toUpperCase().padStart(4, "0")}`;
  const ESTABLISHED = "01";
  const farEnd = ` ${address(remotePort)} ${address(localPort)} ${ESTABLISHED} `;
  const row = (await readFile("/proc/net/tcp", "latin1")).split("\n").find((line) => line.includes(farEnd));
  const uid = Number(row?.trim().split(/ +/)[7]);
  return uid !== 0 && uid !== process.geteuid?.();
}
