/** A session on a machine too old to have sessions. It can still run a command, by the rules of `mesh exec`. */
import { MeshError } from "../daemon/base/errors.js";
import { feedStdin, type ExecExit } from "../daemon/features/exec/frames.js";
import { follow, openStream, type ProgramRequest } from "./remote-program.js";

export async function runPlainCommand({ channel, target, settings, command }: ProgramRequest): Promise<ExecExit> {
  // A forwarded agent is left out, as by an sshd that does not allow one: `Host *` often asks for it.
  const missing = (settings.terminal && "a terminal") || (command === undefined && "a login shell");
  if (missing) {
    const { name, link } = target;
    throw new MeshError(
      "version_mismatch",
      `${name} runs mesh ${link.version}, which gives ssh plain commands, but not ${missing}.`,
      { suggestion: `Upgrade it with: mesh upgrade ${name}` },
    );
  }

  // It cannot close the command's output alone, so the whole command is ended.
  channel.onRequest = (name) => {
    if (name === "eow@openssh.com") channel.destroy();
    return false;
  };
  channel.once("remoteClose", () => channel.destroy());
  const stream = await openStream(target, "GET /v1/exec/stream", { command, env: settings.env });
  const outputs = { stdout: channel, stderr: channel.stderr };
  const resume = (): unknown => channel.writableNeedDrain || channel.stderr.writableNeedDrain || stream.resume();
  channel.on("drain", resume).stderr.on("drain", resume);
  channel.once("close", () => stream.destroy());
  feedStdin(stream, channel);
  return follow(stream, channel, target, {
    output(name, bytes) {
      if (!outputs[name].write(bytes)) stream.pause();
    },
  });
}
