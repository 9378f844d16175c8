/** Limits as people say them. Each is exact, and in the largest unit that keeps it so. */

type Units = [size: number, name: string][];

const TIMES: Units = [
  [86_400_000, "day"],
  [3_600_000, "hour"],
  [60_000, "minute"],
  [1000, "second"],
];
const SIZES: Units = [
  [2 ** 30, "GiB"],
  [2 ** 20, "MiB"],
  [2 ** 10, "KiB"],
];

export function exactTime(ms: number): string {
  const [size, name] = TIMES.find(([size]) => ms % size === 0 && ms > 0) ?? [1, ms === 0 ? "second" : "millisecond"];
  return exactCount(ms / size, name);
}

export function exactSize(bytes: number): string {
  const [size, name] = SIZES.find(([size]) => bytes % size === 0 && bytes > 0) ?? [];
  return size ? `${bytes / size} ${name}` : exactCount(bytes, "byte");
}

export function exactCount(count: number, noun?: string): string {
  const digits = String(count).replace(/\B(?=(\d{3})+$)/g, ",");
  return noun ? `${digits} ${noun}${count === 1 ? "" : "s"}` : digits;
}
