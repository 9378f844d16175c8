/** Where a sparse file has data, by lseek(2). It waits for the disk, so it is not for the main thread. */
import { constants } from "node:os";
import { orUndefined } from "../base/errors.js";
import { openCLibrary } from "./ffi.js";

const WHENCE: Partial<Record<NodeJS.Platform, { data: number; hole: number }>> = {
  linux: { data: 3, hole: 4 },
  darwin: { data: 4, hole: 3 },
};

type Extent = [start: number, end: number];
type Find = (fd: number, from: number) => Extent | undefined;

const UNKNOWN: Find = (_fd, from) => [from, Infinity];
let find: Find | undefined;

/** The first data at or after `from`, or undefined when only a hole is left. Where the system cannot say, all is data. */
export function nextExtent(fd: number, from: number): Extent | undefined {
  find ??= orUndefined(bind) ?? UNKNOWN;
  return find(fd, from);
}

function bind(): Find | undefined {
  const whence = WHENCE[process.platform];
  // A 32-bit system's lseek takes a smaller offset.
  if (!whence || !process.arch.endsWith("64")) return undefined;
  const { library, errno } = openCLibrary();
  const lseek = library.func("int64_t lseek(int fd, int64_t offset, int whence)") as (...values: number[]) => number;
  return (fd, from) => {
    const start = lseek(fd, from, whence.data);
    if (start < 0) return errno() === constants.errno.ENXIO ? undefined : UNKNOWN(fd, from);
    const end = lseek(fd, start, whence.hole);
    return [start, end > start ? end : Infinity];
  };
}
