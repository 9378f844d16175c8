import { tryParseJson } from "../../../base/errors.js";
import { TextStream } from "../../../base/terminal-text/text-stream.js";
import type { Release } from "../../../rpc/compatibility.js";
import { OUTPUT_FEATURE, Saved, type ExecResult, type ExecStart } from "../api.js";
import { EndsOfText } from "../ends.js";
import { ExecFrame, type ExecListener, type OutputName } from "../frames.js";

/** Asked of a machine that cannot make the text view itself, since redrawn lines may be most of the bytes. */
const RAW_BYTES_FOR_TEXT = 256 * 1024;

type Collected = Omit<ExecResult, "machineId" | "command" | "status" | "exitCode" | "signal" | "durationMs">;

/** Gathers the two ends of each of a command's streams. */
export class Collector implements ExecListener {
  readonly #ends: Record<OutputName, EndsOfText>;
  /** Set when the text view is made here. */
  #texts: Record<OutputName, TextStream> | undefined;
  #outputId: string | undefined;

  constructor(
    private readonly maxOutputBytes: number,
    private readonly view: ExecStart["view"],
  ) {
    this.#ends = { stdout: new EndsOfText(maxOutputBytes), stderr: new EndsOfText(maxOutputBytes) };
  }

  /** What to ask of a machine that runs `release`. */
  requestFor(release: Release): Pick<ExecStart, "maxOutputBytes" | "view" | "saveOutput"> {
    const { maxOutputBytes, view } = this;
    if (release.features.includes(OUTPUT_FEATURE)) return { maxOutputBytes, view, saveOutput: true };
    if (view !== "text") return { maxOutputBytes };
    this.#texts = { stdout: new TextStream(), stderr: new TextStream() };
    return { maxOutputBytes: Math.max(maxOutputBytes, RAW_BYTES_FOR_TEXT) };
  }

  output(name: OutputName, bytes: Buffer): void {
    this.#ends[name].add(this.#texts ? Buffer.from(this.#texts[name].add(bytes)) : bytes);
  }

  skipped(name: OutputName, bytes: number): void {
    this.#endText(name);
    this.#ends[name].skip(bytes);
  }

  other(type: number, payload: Buffer): void {
    if (type === ExecFrame.saved) this.#outputId = Saved.safeParse(tryParseJson(payload.toString())).data?.outputId;
  }

  result(): Collected {
    const [stdout, stderr] = [this.#resultOf("stdout"), this.#resultOf("stderr")];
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

  #resultOf(name: OutputName): ReturnType<EndsOfText["result"]> {
    this.#endText(name);
    const result = this.#ends[name].result();
    // The text view has already replaced the bytes.
    return this.view === "text" ? { ...result, invalidUtf8: result.text.includes("\ufffd") } : result;
  }

  #endText(name: OutputName): void {
    if (this.#texts) this.#ends[name].add(Buffer.from(this.#texts[name].end()));
  }
}
