import { MeshError } from "../../daemon/base/errors.js";
import { countIn, TerminalFrame } from "../../daemon/features/terminals/frames.js";
import { isTransient, pause } from "../api/polling.js";
import { stream, type SendFrame } from "../api/streams.js";
import type { Terminal } from "./emulator.js";

/** Input sent and not yet confirmed. A longer paste waits here, since a terminal holds little unread input. */
const INPUT_WINDOW = 128 * 1024;
const RECONNECT_MS = 500;

export type AttachmentState =
  | { name: "connecting" | "live" | "reconnecting" }
  | { name: "exited"; exitCode: number }
  | { name: "failed"; error: MeshError };

interface Target {
  machine: string;
  terminal: string;
  /** A watcher neither types nor resizes. */
  isWatching: boolean;
  /** Its output is shown from the start. Otherwise its screen is redrawn. */
  isNew: boolean;
}

const encoder = new TextEncoder();
const decoder = new TextDecoder();

/** A view of one terminal, across any number of links. Both directions are counted, so nothing is lost or repeated. */
export class Attachment {
  readonly #viewer = crypto.randomUUID();
  #send: SendFrame | undefined;
  #isAttached = false;
  #hasEnded = false;
  /** The output that has come. */
  #sequence: number | undefined;
  #confirmed = 0;
  #unconfirmed: Uint8Array = new Uint8Array();
  /** How much of `#unconfirmed` has gone on this link. */
  #sent = 0;

  constructor(
    private readonly screen: Terminal,
    private readonly target: Target,
    private readonly onState: (state: AttachmentState) => void,
  ) {
    this.#sequence = target.isNew ? 0 : undefined;
    if (target.isWatching) return;
    screen.onData((text) => this.#type(encoder.encode(text)));
    screen.onBinary((text) => this.#type(Uint8Array.from(text, (char) => char.charCodeAt(0))));
    const resize = (): void => this.#tell(TerminalFrame.resize, this.#size());
    screen.onResize(resize);
    // Another viewer may have changed the size meanwhile.
    screen.textarea?.addEventListener("focus", resize);
  }

  async run(signal: AbortSignal): Promise<void> {
    const { machine, terminal, isWatching } = this.target;
    const onOpen = (send: SendFrame): void => {
      this.#send = send;
      const role = isWatching ? { watch: true } : this.#size();
      this.#tell(TerminalFrame.attach, { viewer: this.#viewer, after: this.#sequence, ...role });
    };
    const onFrame = this.#onFrame.bind(this);
    while (!signal.aborted) {
      try {
        await stream("GET /v1/terminals/:terminal/attach", { terminal }, { machine, signal, onOpen, onFrame });
      } catch (failure) {
        const error = MeshError.from(failure);
        if (!isTransient(error)) return this.onState({ name: "failed", error });
      }
      this.#send = undefined;
      this.#isAttached = false;
      if (this.#hasEnded || signal.aborted) return;
      this.onState({ name: "reconnecting" });
      await pause(RECONNECT_MS, signal);
    }
  }

  repaint(): void {
    this.#tell(TerminalFrame.repaint, {});
  }

  #onFrame(type: number, payload: Uint8Array): void {
    const message = (): unknown => JSON.parse(decoder.decode(payload));
    if (type === TerminalFrame.output) {
      const sequence = (this.#sequence ?? 0) + payload.length;
      this.#sequence = sequence;
      this.screen.write(payload, () => this.#tell(TerminalFrame.shown, { sequence }));
    } else if (type === TerminalFrame.redraw) {
      // Should the link go halfway through, the next one must draw it all again.
      this.#sequence = undefined;
      this.screen.write(payload);
    } else if (type === TerminalFrame.position) {
      this.#sequence = countIn(message(), "sequence");
    } else if (type === TerminalFrame.received) {
      this.#onReceived(countIn(message(), "input"));
    } else if (type === TerminalFrame.exit) {
      this.#hasEnded = true;
      this.onState({ name: "exited", exitCode: countIn(message(), "exitCode") });
    } else if (type === TerminalFrame.error) {
      throw MeshError.fromDetail(message());
    }
  }

  #onReceived(count: number): void {
    const arrived = Math.max(count - this.#confirmed, 0);
    this.#confirmed = count;
    this.#unconfirmed = this.#unconfirmed.subarray(arrived);
    this.#sent = this.#isAttached ? Math.max(this.#sent - arrived, 0) : 0;
    if (!this.#isAttached) this.onState({ name: "live" });
    this.#isAttached = true;
    this.#sendInput();
  }

  #type(bytes: Uint8Array): void {
    const all = new Uint8Array(this.#unconfirmed.length + bytes.length);
    all.set(this.#unconfirmed);
    all.set(bytes, this.#unconfirmed.length);
    this.#unconfirmed = all;
    this.#sendInput();
  }

  #sendInput(): void {
    const bytes = this.#unconfirmed.subarray(this.#sent, INPUT_WINDOW);
    if (!this.#isAttached || bytes.length === 0) return;
    this.#send?.(TerminalFrame.input, bytes);
    this.#sent += bytes.length;
  }

  #size(): { cols: number; rows: number } {
    return { cols: Math.min(this.screen.cols, 1000), rows: Math.min(this.screen.rows, 500) };
  }

  #tell(type: number, message: object): void {
    this.#send?.(type, encoder.encode(JSON.stringify(message)));
  }
}
