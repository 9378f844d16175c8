/** Runs one program for the caller at the other end of a framed stream, by sshd's rules. */
import type { Socket } from "node:net";
import type { Duplex, Readable } from "node:stream";
import { ignore, onAbort } from "../../../base/async.js";
import { MeshError } from "../../../base/errors.js";
import { FrameDecoder, messageFrame, parseMessage } from "../../../base/frames.js";
import { TIMEOUTS } from "../../../base/timeouts.js";
import { streamTimeout } from "../../../net/resume/stream.js";
import { parseInput } from "../../../base/validate.js";
import type { Launcher } from "../../../platform/launcher.js";
import type { Caller } from "../../../rpc/caller.js";
import type { TerminalRecorder } from "../../terminals/transcripts.js";
import { AgentConnections } from "../agent-connections.js";
import { CommandStart, Resize, Signal, TerminalStart, type SessionStart } from "../api.js";
import { Receiver, Sender, type WriteQueue } from "../flow.js";
import { SessionFrame } from "../frames.js";
import { listenForAgent, type AgentSocket } from "./agent-socket.js";
import { startOnPipes, startOnTerminal, type Program } from "./program.js";

export class Session {
  /** Resolves once the program has ended and nothing of the session is left, which may be long after its caller went. */
  readonly done: Promise<void>;
  readonly #sender: Sender;
  readonly #receiver: Receiver;
  readonly #input: WriteQueue;
  readonly #agents: AgentConnections;
  /** Resolves with the program once it has started. Requests for it that come sooner wait on this. */
  readonly #started = deferred<Program>();
  /** Resolves with undefined when the session ends before it has a request. */
  readonly #request = deferred<SessionStart | undefined>();
  #program: Program | undefined;
  #agentSocket: AgentSocket | undefined;
  #agentCount = 0;
  #isOver = false;
  #killing: Promise<unknown> | undefined;
  #unwatch = ignore;

  constructor(
    private readonly stream: Duplex,
    private readonly caller: Caller,
    private readonly launcher: Launcher,
    private readonly hasTerminal: boolean,
    private readonly transcripts: TerminalRecorder,
  ) {
    this.#sender = new Sender(stream);
    this.#receiver = new Receiver(stream);
    this.#input = this.#receiver.createQueue();
    this.#agents = new AgentConnections(stream);
    const decoder = new FrameDecoder((type, payload) => this.#onFrame(type, payload));
    stream.on("data", (chunk: Buffer) => {
      try {
        if (!this.#isOver) decoder.push(chunk);
      } catch (error) {
        this.#fail(MeshError.from(error));
      }
    });
    // The end of stdin is a frame. The end of the stream means that the caller has gone.
    stream.on("end", () => stream.writableEnded || stream.destroy());
    onAbort(caller.signal, () => {
      const reason = MeshError.from(caller.signal.reason);
      if (reason.is("link_lost")) this.#finish();
      else this.#fail(reason);
    });
    this.done = this.#serve();
  }

  /** Resolves once what the session started has been ended, if it is being ended, and its socket is gone. */
  async settled(): Promise<void> {
    await Promise.all([this.#killing, this.#agentSocket?.close()]);
  }

  kill(): void {
    this.#killing ??= this.#program?.kill();
  }

  async #serve(): Promise<void> {
    const late = new MeshError("invalid_argument", "No command came.");
    const deadline = streamTimeout(this.stream, TIMEOUTS.execStart, () => this.#fail(late));
    const start = await this.#request.promise;
    clearTimeout(deadline);
    try {
      if (start) await this.#run(start);
    } catch (error) {
      this.#fail(MeshError.from(error));
    }
    await this.settled();
  }

  #onFrame(type: number, payload: Buffer): void {
    if (type === SessionFrame.stdin) this.#receiver.deliver(payload, this.#input);
    else if (type === SessionFrame.ack) this.#sender.onAck(payload);
    else if (type === SessionFrame.stdinEnd) this.#endInput();
    else if (type === SessionFrame.start) {
      this.#request.resolve(parseInput(this.hasTerminal ? TerminalStart : CommandStart, parseMessage(payload)));
    } else if (type === SessionFrame.signal) {
      const { signal } = parseInput(Signal, parseMessage(payload));
      this.#withProgram((program) => program.signal(signal));
    } else if (type === SessionFrame.resize) {
      const size = parseInput(Resize, parseMessage(payload));
      this.#withProgram((program) => program.resize(size));
    } else if (type === SessionFrame.closeStdout) {
      this.#withProgram((program) => (this.hasTerminal ? program.hangUp() : program.stdout.destroy()));
    } else if (type === SessionFrame.hangUp) this.#withProgram((program) => program.hangUp());
    else this.#agents.onFrame(type, payload);
  }

  async #run(start: SessionStart): Promise<void> {
    const { caller, launcher } = this;
    const { command, forwardAgent } = start;
    caller.note({ command, ssh: true, forwardAgent });
    if (forwardAgent) this.#agentSocket = await listenForAgent((socket) => this.#onAgentConnection(socket));
    const env = { ...start.env, ...(this.#agentSocket && { SSH_AUTH_SOCK: this.#agentSocket.path }) };
    const launch = await launcher.prepare({ command, env }, caller);
    if (this.#isOver) return;
    const program = await ("size" in start ? startOnTerminal(launch, start.size, start.modes) : startOnPipes(launch));
    this.#program = program;
    if (this.#isOver) {
      this.kill();
      return this.#release();
    }
    const startedAt = performance.now();
    this.#unwatch = launcher.reaper.watch(program.pid);
    this.#send(SessionFrame.started);
    if ("size" in start && caller.isTemporary) this.#keepTranscript(program, start.size.cols);
    caller.begin({});
    this.#input.open(program.stdin);
    this.#started.resolve(program);

    // The output ends when all that hold it have closed it, and a child in the background may be the last.
    const outputs = [
      this.#relay(SessionFrame.stdout, program.stdout),
      this.#relay(SessionFrame.stderr, program.stderr),
    ];
    const outputEnded = Promise.all(outputs).then(() => this.#send(SessionFrame.outputEnd));
    const { exitCode, signal } = await program.ended;
    this.#unwatch();
    await outputEnded;
    if (this.#isOver) return;
    const durationMs = Math.round(performance.now() - startedAt);
    caller.conclude("exited", { exitCode, signal: signal ?? undefined, durationMs });
    this.#finish(messageFrame(SessionFrame.exit, { status: "exited", exitCode, signal }));
  }

  #keepTranscript({ stdout, ended }: Program, cols: number): void {
    const transcript = this.transcripts.record(this.caller, cols);
    if (!transcript) return;
    stdout.on("data", (bytes: Buffer) => transcript.write(bytes));
    const closed = new Promise((resolve) => stdout.once("end", resolve).once("close", resolve));
    void Promise.all([ended, closed]).then(([{ exitCode }]) => transcript.finish(exitCode));
  }

  async #relay(type: number, output: Readable | undefined): Promise<void> {
    if (!output) return;
    this.#sender.add(type, output);
    await new Promise((resolve) => output.once("end", resolve).once("close", resolve));
  }

  #onAgentConnection(socket: Socket): void {
    const id = this.#agentCount++;
    this.#send(SessionFrame.agentOpen, { id });
    this.#agents.add(id, () => Promise.resolve(socket));
  }

  #withProgram(action: (program: Program) => void): void {
    this.#started.promise.then(action).catch((error) => this.#fail(MeshError.from(error)));
  }

  #endInput(): void {
    void this.#input.flushed().then(() => this.#program?.stdin.end());
  }

  #send(type: number, message?: object): void {
    if (!this.#isOver) this.stream.write(messageFrame(type, message));
  }

  #fail(error: MeshError): void {
    if (this.#isOver) return;
    this.caller.fail(error);
    this.kill();
    this.#finish(messageFrame(SessionFrame.error, error));
  }

  /** There is no `lastFrame` for a caller that has gone. */
  #finish(lastFrame?: Buffer): void {
    if (this.#isOver) return;
    this.#isOver = true;
    this.#release();
    if (lastFrame) this.stream.end(lastFrame, () => this.stream.destroy());
  }

  #release(): void {
    this.#request.resolve(undefined);
    this.#agents.closeAll();
    void this.#agentSocket?.close();
    this.#endInput();
    this.#program?.hangUp();
    this.#program?.stdout.destroy();
    // A program that is left to run, as under nohup, also outlives the daemon.
    if (!this.#killing) this.#unwatch();
  }
}

function deferred<T>(): { promise: Promise<T>; resolve: (value: T) => void } {
  let resolve: (value: T) => void = ignore;
  const promise = new Promise<T>((settle) => (resolve = settle));
  return { promise, resolve };
}
