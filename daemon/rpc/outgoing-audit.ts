/** Records what this machine's clients ask of other machines, so that it is known here whatever those keep. */
import type { ServerResponse } from "node:http";
import { finished, type Readable } from "node:stream";
import { z } from "zod";
import { ignore } from "../base/async.js";
import { MeshError, orUndefined, tryParseJson } from "../base/errors.js";
import { FIRST_MESSAGE_TYPE, FrameDecoder, readFrames } from "../base/frames.js";
import { Failure } from "../base/schemas.js";
import type { Audit, Detail } from "../state/audit.js";
import type { Destination, Named } from "./caller.js";
import type { Frame, Operation } from "./operation.js";
import { isPagePoll, PollRuns } from "./poll-runs.js";

/** Fields that say what a request acts on. No other is recorded, since it could be a secret or a file's contents. */
const SUBJECTS = ["command", "cwd", "elevated", "path", "paths", "names", "job", "terminal", "host", "port"];
const MAX_LISTED = 20;
/** A longer body is not read for its fields. */
const MAX_BODY_BYTES = 2 * 1024 * 1024;

const Exit = z.object({ status: z.enum(["exited", "timed_out"]).default("exited"), exitCode: z.int().nullable() });

export class OutgoingAudit {
  readonly #polls = new PollRuns();

  constructor(
    private readonly self: Named,
    private readonly audit: Pick<Audit, "recordOutgoing">,
  ) {}

  /** Undefined for what is not recorded: the daemon's own requests, those to this machine, and polls. */
  begin(machine: Destination, operation: Operation | undefined, input: object): OutgoingRequest | undefined {
    const { client } = machine;
    const { id, name } = this.self;
    const action = operation?.audit;
    if (!client || !action || operation.isPolled || machine.id === id) return undefined;
    if (isPagePoll(operation, client) && this.#polls.isRepeat([machine.id, action, input])) return undefined;
    return new OutgoingRequest(operation, input, (outcome, detail) =>
      this.audit.recordOutgoing({ id, name, client }, machine, action, outcome, detail),
    );
  }
}

export class OutgoingRequest {
  #detail: Detail = {};
  #isConcluded = false;
  /** Set until a stream's first frame has been read. */
  #opening: FrameDecoder | undefined;

  constructor(
    private readonly operation: Operation,
    input: object,
    private readonly record: (outcome: string, detail: Detail) => void,
  ) {
    this.#note(input);
    const [first] = this.#frames;
    if (first?.from !== "client") return;
    this.#opening = new FrameDecoder((type, payload) => {
      if (this.#opening && type === first.type && first.type >= FIRST_MESSAGE_TYPE)
        this.#note(tryParseJson(payload.toString()));
      this.#opening = undefined;
    });
  }

  /** Reads a JSON body as it passes. Call it in the same turn as the body is piped. */
  watchBody(body: Readable): void {
    const chunks: Buffer[] = [];
    let size = 0;
    body.on("data", (chunk: Buffer) => (size += chunk.length) <= MAX_BODY_BYTES && chunks.push(chunk));
    body.once("end", () => this.#note(tryParseJson(Buffer.concat(chunks).toString())));
  }

  /** Reads a stream's first bytes, whose first frame says what is asked. */
  readOpening(bytes: Buffer | undefined): void {
    if (bytes) orUndefined(() => this.#opening?.push(bytes));
  }

  /** For a stream that was accepted. If its first frame is still to come, the entry waits for it on `rest`. */
  started(rest?: Readable): void {
    if (!rest || !this.#opening) return this.record("started", this.#detail);
    const record = (): void => {
      rest.off("data", onData).off("close", record);
      this.started();
    };
    const onData = (bytes: Buffer): void => {
      this.readOpening(bytes);
      if (!this.#opening) record();
    };
    rest.on("data", onData).on("close", record);
  }

  /** Records how a program ends, if the stream runs one. Call it in the same turn as `replies` is piped. */
  watchExit(replies: Readable): void {
    const typeOf = (fits: (message: z.ZodType) => boolean): number | undefined =>
      this.#frames.find(({ from, message }) => from === "server" && message && fits(message))?.type;
    const exitType = typeOf((message) => message instanceof z.ZodObject && "exitCode" in message.shape);
    const failureType = typeOf((message) => message === Failure);
    if (exitType === undefined) return;
    const onFrame = (type: number, payload: Buffer): void => {
      if (type === failureType) this.fail(MeshError.fromDetail(tryParseJson(payload.toString())));
      const exit = type === exitType && Exit.safeParse(tryParseJson(payload.toString())).data;
      if (exit) this.conclude(exit.status, { exitCode: exit.exitCode });
    };
    readFrames(replies, onFrame, ignore);
    replies.once("close", () => this.conclude("unknown"));
  }

  /** For an answer that is being passed on to the client. */
  watchAnswer(answer: ServerResponse): void {
    const outcome = answer.statusCode < 300 ? "ok" : answer.statusCode === 403 ? "refused" : "failed";
    finished(answer, (error) => this.conclude(error ? "unknown" : outcome));
  }

  fail(cause: unknown): void {
    const { code, status } = MeshError.from(cause);
    this.conclude(code === "link_lost" ? "unknown" : status === 403 ? "refused" : "failed", { error: code });
  }

  conclude(outcome: string, detail: Detail = {}): void {
    if (!this.#isConcluded) this.record(outcome, { ...this.#detail, ...detail });
    this.#isConcluded = true;
  }

  get #frames(): Frame[] {
    return Array.isArray(this.operation.stream) ? this.operation.stream : [];
  }

  /** The input has not been validated. Only texts are masked and shortened, so a list becomes one. */
  #note(input: unknown): void {
    const isSimple = (value: unknown): boolean => !(value instanceof Object);
    for (const name of [...SUBJECTS, ...(this.operation.auditedFields ?? [])]) {
      const value = (input as Detail | null | undefined)?.[name];
      if (Array.isArray(value)) this.#detail[name] = value.slice(0, MAX_LISTED).filter(isSimple).join(" ");
      else if (value !== undefined && isSimple(value)) this.#detail[name] = value;
    }
  }
}
