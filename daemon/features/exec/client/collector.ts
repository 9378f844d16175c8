import { tryParseJson } from "../../../base/errors.js";
import { renderText } from "../../../base/terminal-text/text-stream.js";
import { joinEnds } from "../../../base/text.js";
import type { Release } from "../../../rpc/compatibility.js";
import { OUTPUT_FEATURE, Saved, type ExecResult, type ExecStart } from "../api.js";
import { EndsOfText } from "../ends.js";
import { ExecFrame, type ExecListener, type OutputName } from "../frames.js";

/** Asked of a machine that cannot make the text view itself. Redrawn lines may be most of it, and it is drawn here. */
const RAW_BYTES_FOR_TEXT = 256 * 1024;

type Collected = Omit<ExecResult, "machineId" | "command" | "status" | "exitCode" | "signal" | "durationMs">;
type Ends = ReturnType<EndsOfText["result"]>;

/** Gathers the two ends of each of a command's streams. */
export class Collector implements ExecListener {
  #ends: Record<OutputName, EndsOfText>;
  #drawsHere = false;
  #outputId: string | undefined;

  constructor(
    private readonly maxOutputBytes: number,
    private readonly view: ExecStart["view"],
  ) {
    this.#ends = endsOf(maxOutputBytes);
  }

  /** What to ask of a machine that runs `release`. */
  requestFor(release: Release): Pick<ExecStart, "maxOutputBytes" | "view" | "saveOutput"> {
    const { maxOutputBytes, view } = this;
    if (release.features.includes(OUTPUT_FEATURE)) return { maxOutputBytes, view, saveOutput: true };
    if (view !== "text") return { maxOutputBytes };
    this.#drawsHere = true;
    this.#ends = endsOf(RAW_BYTES_FOR_TEXT);
    return { maxOutputBytes: RAW_BYTES_FOR_TEXT };
  }

  output(name: OutputName, bytes: Buffer): void {
    this.#ends[name].add(bytes);
  }

  skipped(name: OutputName, bytes: number): void {
    this.#ends[name].skip(bytes);
  }

  other(type: number, payload: Buffer): void {
    if (type === ExecFrame.saved) this.#outputId = Saved.safeParse(tryParseJson(payload.toString())).data?.outputId;
  }

  result(): Collected {
    const stdout = this.#resultOf("stdout");
    const stderr = this.#resultOf("stderr");
    const truncated = stdout.omittedBytes + stderr.omittedBytes > 0;
    return {
      stdout: stdout.text,
      stderr: stderr.text,
      truncated,
      stdoutOmittedBytes: stdout.omittedBytes,
      stderrOmittedBytes: stderr.omittedBytes,
      stdoutInvalidUtf8: stdout.invalidUtf8 || undefined,
      stderrInvalidUtf8: stderr.invalidUtf8 || undefined,
      outputId: truncated ? this.#outputId : undefined,
    };
  }

  #resultOf(name: OutputName): Ends {
    const received = this.#ends[name].result();
    if (this.view !== "text") return received;
    const result = this.#drawsHere ? this.#draw(received) : received;
    // The text view has already replaced the bytes.
    return { ...result, invalidUtf8: result.text.includes("\ufffd") };
  }

  #draw({ text, omittedBytes }: Ends): Ends {
    const ends = new EndsOfText(this.maxOutputBytes);
    const [start = "", end] = omittedBytes > 0 ? text.split(joinEnds("", omittedBytes, "")) : [text];
    ends.add(Buffer.from(renderText(start)));
    if (end !== undefined) {
      ends.skip(omittedBytes);
      ends.add(Buffer.from(renderText(end)));
    }
    return ends.result();
  }
}

function endsOf(maxBytes: number): Record<OutputName, EndsOfText> {
  return { stdout: new EndsOfText(maxBytes), stderr: new EndsOfText(maxBytes) };
}
