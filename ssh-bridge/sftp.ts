/** The sftp subsystem. The target's daemon speaks SFTP, so its packets pass through unread. */
import type { Duplex } from "node:stream";
import { MeshError } from "../daemon/base/errors.js";
import { parseMessage, readFrames, writeBytes } from "../daemon/base/frames.js";
import { SftpFrame } from "../daemon/features/sftp/frames.js";
import type { Channel } from "./channel.js";
import { describeFailure } from "./failure.js";
import type { Target } from "./target.js";

export async function serveSftp(channel: Channel, { client, machine, name }: Target): Promise<void> {
  const stream = await client.stream("GET /v1/sftp", {}, { machine }).catch((error: unknown) => {
    if (!MeshError.from(error).is("version_mismatch")) throw error;
    throw new MeshError("version_mismatch", `The mesh on ${name} is too old for SFTP.`, {
      suggestion: `Use scp -O or mesh cp, or upgrade it with: mesh upgrade ${name}`,
    });
  });
  try {
    sendRequests(channel, stream);
    await passReplies(stream, channel, name);
  } finally {
    stream.destroy();
  }
}

function sendRequests(channel: Channel, stream: Duplex): void {
  channel.on("data", (bytes: Buffer) => writeBytes(stream, SftpFrame.data, bytes) || channel.pause());
  stream.on("drain", () => channel.resume());
  channel.once("end", () => stream.end());
}

function passReplies(stream: Duplex, channel: Channel, machine: string): Promise<void> {
  return new Promise((resolve, reject) => {
    const resume = (): unknown => channel.writableNeedDrain || channel.stderr.writableNeedDrain || stream.resume();
    const onFrame = (type: number, payload: Buffer): void => {
      if (type === SftpFrame.data) {
        if (!channel.write(payload)) stream.pause();
      } else if (type === SftpFrame.refusal) {
        const line = describeFailure(MeshError.fromDetail(parseMessage(payload)));
        if (!channel.stderr.write(`${line}\n`)) stream.pause();
      } else if (type === SftpFrame.error) reject(MeshError.fromDetail(parseMessage(payload)));
      else if (type === SftpFrame.done) resolve();
    };
    const lost = (): void => reject(new MeshError("link_lost", `Lost contact with ${machine} during SFTP.`));
    readFrames(stream, onFrame, reject);
    channel.on("drain", resume).stderr.on("drain", resume);
    stream.once("end", lost).once("close", lost);
    // Nobody is left to take the replies.
    channel.once("remoteClose", resolve).once("close", resolve);
    if (channel.destroyed) resolve();
  });
}
