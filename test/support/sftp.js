// A bare SFTP client, for requests that OpenSSH's programs never send.
import { once } from "node:events";
import { FrameDecoder, writeBytes } from "../../dist/daemon/base/frames.js";
import { SftpFrame } from "../../dist/daemon/features/sftp/frames.js";
import {
  encodeFields,
  encodeReply,
  FieldReader,
  PacketReader,
} from "../../dist/daemon/features/sftp/server/packets.js";

const NAMES =
  "open close read write lstat fstat setstat fsetstat opendir readdir remove mkdir rmdir realpath stat rename readlink symlink";
const TYPES = Object.fromEntries(NAMES.split(" ").map((name, index) => [name, index + 3]));
const STATUSES = ["ok", "end", "no such file", "denied", "failure", "bad message", "", "", "unsupported"];

export const Open = { read: 1, write: 2, append: 4, create: 8, truncate: 16, exclusive: 32 };

/** A name that is not a standard request's is an extension's. */
export function requestPacket(id, name, ...fields) {
  const request = name in TYPES ? { type: TYPES[name], fields } : { type: 200, fields: [name, ...fields] };
  return Buffer.concat(encodeReply(id, request));
}

/** A status's name, a handle, data, the names in a list, or "attributes". */
function summarize(packet) {
  const fields = new FieldReader(packet);
  const type = fields.byte();
  fields.uint32();
  if (type === 101) return STATUSES[fields.uint32()];
  if (type === 102) return fields.string();
  if (type === 103) return fields.string().toString();
  if (type === 104) return fields.uint32() === 1 ? fields.string().toString() : "names";
  return { 2: "version", 105: "attributes", 201: "extended" }[type];
}

export class SftpClient {
  #reader = new PacketReader();
  #waiting = [];
  #lastId = 0;

  constructor(write) {
    this.write = write;
  }

  /** Through `from`'s API. `ended` resolves to the code of the error that cut the session, if one did. */
  static async open(t, from, to) {
    const headers = { connection: "upgrade", upgrade: "mesh-stream" };
    const { socket, body } = await from.api("GET", `/v1/machines/${to.name}/sftp`, undefined, { headers });
    if (!socket) throw Object.assign(new Error(body.error.message), body.error);
    t.teardown(() => socket.destroy());
    const client = new SftpClient((bytes) => writeBytes(socket, SftpFrame.data, bytes));
    let code;
    const decoder = new FrameDecoder((type, payload) => {
      if (type === SftpFrame.data) client.receive(payload);
      if (type === SftpFrame.error) code = JSON.parse(payload).code;
    });
    socket.on("data", (chunk) => decoder.push(chunk));
    return Object.assign(client, { socket, ended: once(socket, "end").then(() => code) });
  }

  /** With a server on a child's stdin and stdout. */
  static async over(child) {
    const client = new SftpClient((bytes) => child.stdin.write(bytes));
    child.stdout.on("data", (chunk) => client.receive(chunk));
    await client.send(Buffer.concat([encodeFields([5]), Buffer.of(1), encodeFields([3])]));
    return client;
  }

  receive(chunk) {
    for (const packet of this.#reader.read(chunk)) this.#waiting.shift()(summarize(packet));
  }

  send(packet) {
    this.write(packet);
    return new Promise((resolve) => this.#waiting.push(resolve));
  }

  ask(name, ...fields) {
    return this.send(requestPacket(++this.#lastId, name, ...fields));
  }
}
