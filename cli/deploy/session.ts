/** One run of the target's script: learning what the machine has, sending what it lacks, and reading the installer's reply. */
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import type { Readable, Writable } from "node:stream";
import { ignore } from "../../daemon/base/async.js";
import { MeshError, tryParseJson, type ErrorCode } from "../../daemon/base/errors.js";
import { OLDEST_NODE } from "../../daemon/control.js";
import { installerScript } from "../../daemon/features/daemon/restart.js";
import { InstallReply, LINE_MARK, type InstallRequest } from "../installer/protocol.js";
import { writeArchive } from "./archive.js";
import type { Build } from "./build.js";
import { librariesFor, ownSystem } from "./libraries.js";
import { scriptLine } from "./target-script.js";

/** The script prints a few lines, and a login's start-up files perhaps a screen. */
const MAX_OUTPUT_BYTES = 1024 * 1024;
/** From uname's names to Node's. */
const PROCESSORS: Record<string, string> = { x86_64: "x64", amd64: "x64", aarch64: "arm64", armv7l: "arm" };

/** A running `receiveCommand`. */
export interface Channel {
  input: Writable;
  output: Readable;
  /** Why it ended, for when that was too early. */
  ended: Promise<MeshError>;
}

export class InstallSession {
  /** Whether the whole build left this machine, so that the target may have acted on it. */
  wasSent = false;
  readonly #lines: AsyncIterator<string>;
  readonly #facts = new Map<string, string>();

  /** `failure` is the code for what the target lacks. */
  constructor(
    private readonly channel: Channel,
    private readonly target: string,
    private readonly failure: ErrorCode,
  ) {
    const { input, output, ended } = channel;
    const lines = createInterface({ input: output });
    this.#lines = lines[Symbol.asyncIterator]();
    let bytes = 0;
    output
      .on("close", () => lines.close())
      .on("data", (chunk: Buffer) => {
        if ((bytes += chunk.length) > MAX_OUTPUT_BYTES) output.destroy();
      });
    input.on("error", ignore);
    void ended.then(() => input.destroy());
  }

  /** Returns the target's state folder. Throws, with nothing changed there, if it lacks what an install needs. */
  async examine(locate: string): Promise<string> {
    this.channel.input.write(scriptLine(locate));
    if (!(await this.#readUntil("ready"))) throw await this.channel.ended;
    if (!this.#facts.get("tar")) throw this.#lacks("has no tar", "tar");
    if (!this.#facts.get("node") && this.#system() !== ownSystem()) {
      const why = `has no Node ${OLDEST_NODE} or later, and as it is ${this.#system()} it cannot run this machine's`;
      throw this.#lacks(why, "Node and npm");
    }
    return this.#facts.get("home") ?? "";
  }

  /** Undefined when the channel ended with no reply. */
  async install(
    build: Build,
    task: InstallRequest["task"],
  ): Promise<Exclude<InstallReply, { status: "failed" }> | undefined> {
    const { input } = this.channel;
    const { name, dependencies, folders } = librariesFor(build.manifest, this.#system());
    const request = { version: build.manifest.version, checksum: build.checksum, libraries: name, dependencies, task };
    const libraries = this.#facts.get("has")?.split(" ").includes(name) ? undefined : folders;
    const installer = readFileSync(installerScript());
    input.write(`${installer.length} ${task.kind}\n`);
    input.write(installer);
    this.wasSent =
      (await this.#readUntil("waiting")) &&
      (await writeArchive({ build, request, libraries, hasNode: !this.#facts.get("node") }, input));
    input.end();
    await this.#readUntil("reply");
    if (this.#facts.has("unfit"))
      throw this.#lacks(`has no Node ${OLDEST_NODE} or later, and this machine's does not run there`, "Node");
    const { data: reply } = InstallReply.safeParse(tryParseJson(this.#facts.get("reply") ?? ""));
    if (reply?.status !== "failed") return reply;
    // The script is still cleaning up.
    await this.channel.ended;
    throw MeshError.fromDetail(reply.error);
  }

  #system(): string {
    const [kernel = "", processor = "", library] = this.#facts.get("system")?.split(" ") ?? [];
    const arch = Object.hasOwn(PROCESSORS, processor) ? PROCESSORS[processor] : processor;
    return `${kernel.toLowerCase()}/${arch}${library ? " (musl)" : ""}`;
  }

  #lacks(why: string, what: string): MeshError {
    return new MeshError(this.failure, `${this.target} ${why}.`, {
      suggestion: `Nothing was changed. Install ${what} there, and try again.`,
    });
  }

  async #readUntil(last: string): Promise<boolean> {
    for (let line = await this.#lines.next(); !line.done; line = await this.#lines.next()) {
      if (!line.value.startsWith(LINE_MARK)) continue;
      const [name = "", ...words] = line.value.slice(LINE_MARK.length).split(" ");
      this.#facts.set(name, words.join(" "));
      if (name === last) return true;
    }
    return false;
  }
}
