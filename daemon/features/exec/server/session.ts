/** Runs one command for the caller at the other end of a framed stream. */
import type { Duplex } from "node:stream";
import { ignore, onAbort } from "../../../base/async.js";
import { MeshError } from "../../../base/errors.js";
import { messageFrame, parseMessage, readFrames } from "../../../base/frames.js";
import { TIMEOUTS } from "../../../base/timeouts.js";
import { parseInput } from "../../../base/validate.js";
import { streamTimeout } from "../../../net/resume/stream.js";
import type { Launched } from "../../../platform/launch.js";
import type { Launcher } from "../../../platform/launcher.js";
import { endGroup } from "../../../platform/process-tree.js";
import { spawnCommand } from "../../../platform/spawn.js";
import type { Caller } from "../../../rpc/caller.js";
import { ExecStart } from "../api.js";
import { ExecFrame, type ExecExit } from "../frames.js";
import { Output } from "./output.js";
import type { Recording, SavedOutputs } from "./saved-outputs.js";

/** Between SIGTERM and SIGKILL. */
const KILL_GRACE_MS = 1000;
const PROBE_MS = 300;

export class ExecSession {
  #isOver = false;
  #hasStarted = false;
  #isSpawning = false;
  #command: Launched | undefined;
  #ending: Promise<void> | undefined;
  readonly #outputs: Output[] = [];
  #recording: Recording | undefined;
  /** Input that came before the process existed; null is its end. */
  #earlyInput: (Buffer | null)[] = [];
  #deadline: NodeJS.Timeout | undefined;
  #probe: NodeJS.Timeout | undefined;

  constructor(
    private readonly stream: Duplex,
    private readonly caller: Caller,
    private readonly launcher: Launcher,
    private readonly endings: Set<Promise<void>>,
    private readonly saved: SavedOutputs,
  ) {}

  serve(): void {
    const { stream, caller } = this;
    const missing = (): void => this.#fail(new MeshError("invalid_argument", "The stream did not send a command."));
    this.#deadline = streamTimeout(stream, TIMEOUTS.execStart, missing);
    readFrames(stream, this.#onFrame.bind(this), this.#fail.bind(this));
    // The end of stdin is a frame. The end of the stream means that the caller has gone.
    stream.on("end", () => {
      if (!stream.writableEnded) stream.destroy();
    });
    onAbort(caller.signal, () => this.#fail(MeshError.from(caller.signal.reason)));
  }

  #onFrame(type: number, payload: Buffer): void {
    if (!this.stream.writable) return;
    if (type === ExecFrame.stdin) this.#input(payload);
    if (type === ExecFrame.stdinEnd) this.#input(null);
    if (type !== ExecFrame.start || this.#hasStarted) return;
    this.#hasStarted = true;
    clearTimeout(this.#deadline);
    this.#run(parseInput(ExecStart, parseMessage(payload))).catch((error) => this.#fail(MeshError.from(error)));
  }

  #fail(error: MeshError): void {
    if (this.#isOver) return;
    this.caller.fail(error);
    // The process may already run, so the caller must not conclude that it never did.
    if (this.#isSpawning) this.stream.write(messageFrame(ExecFrame.started));
    this.#finish(messageFrame(ExecFrame.error, error), true);
  }

  #input(bytes: Buffer | null): void {
    const stdin = this.#command?.stdin;
    if (!this.#hasStarted) throw new MeshError("invalid_argument", "Input came before the command.");
    if (!stdin) {
      this.#earlyInput.push(bytes);
      this.stream.pause();
    } else if (stdin.writable && !bytes) {
      stdin.end();
    } else if (stdin.writable && !stdin.write(bytes)) {
      this.#pauseInput();
    }
  }

  #pauseInput(): void {
    this.stream.pause();
    this.#probe ??= setInterval(() => {
      if (!this.stream.writableNeedDrain) this.stream.write(messageFrame(ExecFrame.probe));
    }, PROBE_MS);
  }

  #resumeInput(): void {
    clearInterval(this.#probe);
    this.#probe = undefined;
    this.stream.resume();
  }

  async #run(start: ExecStart): Promise<void> {
    const { stream, caller, launcher } = this;
    caller.note({ command: start.command, cwd: start.cwd, elevated: start.elevated });
    caller.authorize(start);
    const launch = await launcher.prepare(start, caller);
    if (this.#isOver) return;
    this.#isSpawning = true;
    const command = await spawnCommand(launch, start.mergeOutput ?? false).finally(() => (this.#isSpawning = false));
    this.#command = command;
    const unwatch = launcher.reaper.watch(command.pid, command.isSudo);
    void command.ended.then(() => this.#ending).then(() => setImmediate(unwatch));
    const startedAt = performance.now();
    const errorsTo = start.mergeOutput ? "stdout" : "stderr";
    const { maxOutputBytes: maxBytes, view } = start;
    const onSaved = (outputId: string): unknown => stream.write(messageFrame(ExecFrame.saved, { outputId }));
    if (start.saveOutput && maxBytes) this.#recording = this.saved.record(caller.owner, maxBytes, onSaved);
    const options = { maxBytes, view, recording: this.#recording };
    this.#outputs.push(new Output("stdout", command.stdout, stream, options));
    if (command.stderr) this.#outputs.push(new Output(errorsTo, command.stderr, stream, options));
    command.stdin.on("error", ignore);
    if (this.#isOver) return this.#release(true);

    stream.write(messageFrame(ExecFrame.started));
    caller.begin({});
    command.stdin.on("drain", () => this.#resumeInput()).on("close", () => this.#resumeInput());
    stream.resume();
    for (const bytes of this.#earlyInput.splice(0)) this.#input(bytes);

    if (start.timeoutSec) this.#deadline = setTimeout(() => this.#endProcesses(command), start.timeoutSec * 1000);
    const { exitCode, signal } = await command.ended;
    clearTimeout(this.#deadline);
    await this.#ending;
    await Promise.all(this.#outputs.map((output) => output.drain()));
    // After a failure the session is over and this report is dropped, so here an ending means the time-out.
    const exit: ExecExit = this.#ending
      ? { status: "timed_out", exitCode: null, signal }
      : { status: "exited", exitCode, signal };
    const durationMs = Math.round(performance.now() - startedAt);
    this.#recording?.finish({ status: this.#ending ? "cancelled" : "exited", exitCode: exit.exitCode });
    caller.conclude(exit.status, { exitCode: exit.exitCode, signal: signal ?? undefined, durationMs });
    this.#finish(messageFrame(ExecFrame.exit, exit), false);
  }

  #finish(lastFrame: Buffer, shouldKill: boolean): void {
    if (this.#isOver) return;
    this.#isOver = true;
    this.#release(shouldKill);
    this.stream.end(lastFrame, () => this.stream.destroy());
  }

  #release(shouldKill: boolean): void {
    clearTimeout(this.#deadline);
    this.#resumeInput();
    for (const output of this.#outputs) output.detach();
    this.#recording?.finish({ status: "cancelled", exitCode: null });
    this.#command?.stdin.destroy();
    if (shouldKill && this.#command) this.#endProcesses(this.#command);
  }

  #endProcesses({ pid, isSudo }: Launched): void {
    const ending = endGroup(pid, KILL_GRACE_MS, isSudo).finally(() => this.endings.delete(ending));
    this.endings.add(ending);
    this.#ending = ending;
  }
}
