// The file system behind dead-mount.js. The layouts are those of linux/fuse.h, protocol 7.31.
import { execFileSync } from "node:child_process";
import { openSync, read, writeSync } from "node:fs";
import { constants } from "node:os";

const [folder, mode] = process.argv.slice(2);
const OP = {
  lookup: 1,
  getattr: 3,
  open: 14,
  release: 18,
  flush: 25,
  init: 26,
  opendir: 27,
  releasedir: 29,
  access: 34,
};
const INTERRUPT = 36;
const HEADER_BYTES = 40;
const NODES = { folder: 2n, file: 3n };

const device = openSync("/dev/fuse", "r+");
const options = "fd=3,rootmode=40000,user_id=0,group_id=0,allow_other";
execFileSync("mount", ["--internal-only", "--no-mtab", "-t", "fuse", "-o", options, "dead", folder], {
  stdio: ["ignore", "ignore", "inherit", device],
});

function reply(id, body, errno = 0) {
  const header = Buffer.alloc(16);
  header.writeUInt32LE(header.length + body.length, 0);
  header.writeInt32LE(-errno, 4);
  header.writeBigUInt64LE(id, 8);
  try {
    writeSync(device, Buffer.concat([header, body]));
  } catch (error) {
    // It has been answered already.
    if (error.code !== "ENOENT") throw error;
  }
}

function attributes(node) {
  const bytes = Buffer.alloc(88);
  bytes.writeBigUInt64LE(node, 0);
  bytes.writeBigUInt64LE(1n << 20n, 8);
  bytes.writeBigUInt64LE(2048n, 16);
  bytes.writeUInt32LE(node === NODES.file ? 0o100755 : 0o40755, 60);
  bytes.writeUInt32LE(1, 64);
  return bytes;
}

function answer(request) {
  const operation = request.readUInt32LE(4);
  const id = request.readBigUInt64LE(8);
  const body = request.subarray(HEADER_BYTES);
  const nothing = Buffer.alloc(0);
  if (operation === OP.init) {
    const agreed = Buffer.alloc(64);
    agreed.writeUInt32LE(7, 0);
    agreed.writeUInt32LE(31, 4);
    reply(id, agreed);
    console.log("mounted");
  } else if (operation === INTERRUPT) {
    // As with NFS, a process that waits can be killed.
    reply(body.readBigUInt64LE(0), nothing, constants.errno.EINTR);
  } else if (mode !== "cached") {
    return;
  } else if (operation === OP.lookup) {
    const node = NODES[body.toString().slice(0, -1)];
    if (!node) return reply(id, nothing, constants.errno.ENOENT);
    const entry = Buffer.alloc(40);
    entry.writeBigUInt64LE(node, 0);
    reply(id, Buffer.concat([entry, attributes(node)]));
  } else if (operation === OP.getattr) {
    reply(id, Buffer.concat([Buffer.alloc(16), attributes(request.readBigUInt64LE(16))]));
  } else if (operation === OP.open || operation === OP.opendir) {
    reply(id, Buffer.alloc(16));
  } else if ([OP.access, OP.flush, OP.release, OP.releasedir].includes(operation)) {
    reply(id, nothing);
  }
}

const buffer = Buffer.alloc(1 << 20);
function serve() {
  read(device, buffer, 0, buffer.length, null, (error, length) => {
    if (error && error.code !== "ENOENT") throw error;
    if (!error) answer(buffer.subarray(0, length));
    serve();
  });
}
serve();
// Not an exit, which would wait for the read.
process.stdin.on("end", () => process.kill(process.pid, "SIGKILL")).resume();
