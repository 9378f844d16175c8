/** A helper from the start of its provider to the end: its turns, their deadlines, and what it may do. */
import type {
  RequestPermissionRequest,
  RequestPermissionResponse,
  SessionUpdate,
} from "@agentclientprotocol/sdk/unstable";
import { ignore, within } from "../../../base/async.js";
import { MeshError } from "../../../base/errors.js";
import { formatDuration } from "../../../base/text.js";
import { TIMEOUTS } from "../../../base/timeouts.js";
import { attempt } from "../../../state/notes.js";
import type { Turn } from "../api.js";
import { AGENT_LIMITS } from "../limits.js";
import { Refusal, type Connection, type Listener } from "./connection.js";
import type { StoredHelper, TurnEnd } from "./stored-helper.js";
import { Transcript } from "./transcript.js";

const TURNS_KEPT = 20;

export class LiveHelper implements Listener {
  /** Resolves once the end is on record, to whether every process was seen to end. */
  readonly stopped: Promise<boolean>;
  canSteer = false;
  /** Resolves once the latest turn's end is on record. */
  turnEnded: Promise<unknown> = Promise.resolve();
  readonly #transcript: Transcript;
  #connecting: Promise<Connection> | undefined;
  #connection: Connection | undefined;
  #stopReason: MeshError | undefined;
  #onStopped: (confirmed: boolean) => void = ignore;
  /** How the turn in progress will count, now that it has been asked to stop. */
  #cancelling: TurnEnd | undefined;
  #idleTimer: NodeJS.Timeout | undefined;

  /** `onGone` runs as soon as the end is on record. */
  constructor(
    readonly stored: StoredHelper,
    private readonly onGone: (confirmed: boolean) => void,
  ) {
    this.stopped = new Promise((resolve) => (this.#onStopped = resolve));
    this.#transcript = new Transcript(stored, (error) => void this.fail(error));
  }

  get isStopping(): boolean {
    return this.#stopReason !== undefined;
  }

  async connect(start: () => Promise<Connection>): Promise<Connection> {
    this.throwIfStopping();
    this.#connecting = start();
    const connection = await this.#connecting;
    this.#connection = connection;
    this.throwIfStopping();
    void connection.fault.then((fault) => this.fail(fault));
    return connection;
  }

  throwIfStopping(): void {
    if (this.#stopReason) throw this.#stopReason;
  }

  startTurn(text: string, timeoutMs: number): Turn {
    const { stored } = this;
    const connection = this.#ready();
    const { turns, turnCount } = stored.record;
    this.#transcript.flush();
    const turn: Turn = {
      turnId: `turn-${turnCount + 1}`,
      status: "running",
      stopReason: null,
      error: null,
      forced: false,
      startedAt: new Date().toISOString(),
      endedAt: null,
      since: stored.events.last,
      toolCallCount: 0,
      usage: null,
      text: "",
      textTruncated: false,
    };
    const earlier = turns
      .slice(1 - TURNS_KEPT)
      .map((old) => ({ ...old, text: "", textTruncated: old.textTruncated || old.text !== "" }));
    stored.update({ state: "running", turns: [...earlier, turn], turnCount: turnCount + 1, hasHistory: true });
    this.#cancelling = undefined;
    try {
      this.#transcript.addPrompt(text);
    } catch (error) {
      stored.endTurn({ status: "failed", error: MeshError.from(error) });
      throw error;
    }
    this.turnEnded = this.#run(connection, text, timeoutMs);
    return turn;
  }

  async steer(text: string): Promise<void> {
    const connection = this.#ready();
    const { provider } = this.stored.record;
    if (!this.canSteer) throw new MeshError("steer_unavailable", `${provider} cannot be steered during a turn.`);
    const isTaken = await within(TIMEOUTS.helperSteer, connection.steer(text)).catch((error: unknown) => {
      throw new MeshError("steer_failed", `The message was not added to the turn. ${MeshError.from(error).message}`);
    });
    if (isTaken === undefined)
      throw new MeshError("steer_failed", `${provider} did not say whether it took the message.`);
    if (!isTaken)
      throw new MeshError(
        "steer_failed",
        `${provider} did not add the message to the turn, which may have just ended.`,
      );
    if (!this.isStopping) this.#transcript.addPrompt(text);
  }

  /** Resolves once the turn has ended, one way or the other. */
  async cancelTurn(end: TurnEnd = { status: "cancelled" }): Promise<void> {
    const { turnEnded, stored } = this;
    const turn = stored.runningTurn;
    if (!turn) return;
    const asked = this.#cancelling ?? end;
    this.#cancelling = asked;
    this.#connection?.cancel();
    const ended = turnEnded.then(() => true);
    if (await within(AGENT_LIMITS.cancelGraceMs, ended)) return;
    turn.forced = true;
    const why = `${stored.record.provider} did not stop when asked, and was ended.`;
    await this.stop("failed", why, {
      status: asked.status,
      error: asked.error ?? new MeshError("provider_failed", why),
    });
  }

  /** Call when it becomes, or stops being, an idle orphan. */
  resetIdleTimer(): void {
    const { orphaned, idleTimeoutSecs } = this.stored.record;
    clearTimeout(this.#idleTimer);
    if (!orphaned || this.isStopping) return;
    const expire = (): unknown =>
      this.stored.runningTurn ?? this.close(`It was detached, and idle for ${formatDuration(idleTimeoutSecs * 1000)}.`);
    this.#idleTimer = setTimeout(expire, idleTimeoutSecs * 1000).unref();
  }

  close(why: string): Promise<boolean> {
    return this.stop("closed", why, { status: "cancelled" });
  }

  fail(error: MeshError): Promise<boolean> {
    return this.stop("failed", error.message, { status: "failed", error });
  }

  /** The first reason stands. The end goes on record only after the processes have gone. */
  stop(...[state, why, turnEnd]: Parameters<StoredHelper["stop"]>): Promise<boolean> {
    if (this.#stopReason) return this.stopped;
    const reason = turnEnd.error ?? new MeshError("provider_unavailable", why);
    this.#stopReason = reason;
    clearTimeout(this.#idleTimer);
    if (this.stored.runningTurn) this.#connection?.cancel();
    void Promise.resolve(this.#connecting)
      .then(
        (connection) => connection?.end(reason) ?? true,
        () => true,
      )
      .catch(() => false)
      .then((confirmed) => {
        this.#transcript.flush();
        this.stored.stop(state, why, turnEnd);
        attempt(() => this.onGone(confirmed));
        this.#onStopped(confirmed);
      });
    return this.stopped;
  }

  /** For one that has stopped, but was not seen to end. */
  async endAgain(): Promise<boolean> {
    return (await this.#connection?.end()) ?? true;
  }

  onUpdate(update: SessionUpdate): void {
    if (!this.isStopping) this.#transcript.add(update);
  }

  onPermission({ toolCall, options }: RequestPermissionRequest): RequestPermissionResponse {
    const isWanted = this.stored.runningTurn !== undefined && !this.#cancelling && !this.isStopping;
    const mayUse = isWanted && this.stored.record.nativeTools === "all";
    // Never an "always", which the provider would write into its owner's settings.
    const option = options.find(({ kind }) => kind === (mayUse ? "allow_once" : "reject_once"));
    if (!this.isStopping) this.#transcript.addPermission(toolCall, mayUse && option !== undefined);
    return {
      outcome: isWanted && option ? { outcome: "selected", optionId: option.optionId } : { outcome: "cancelled" },
    };
  }

  #ready(): Connection {
    this.throwIfStopping();
    if (this.#connection && this.stored.record.state !== "starting") return this.#connection;
    throw new MeshError("turn_in_progress", `${this.stored.id} is still starting.`, {
      suggestion: "Try again in a moment.",
    });
  }

  async #run(connection: Connection, text: string, timeoutMs: number): Promise<unknown> {
    const late = new MeshError("turn_timed_out", `The turn was not finished after ${formatDuration(timeoutMs)}.`);
    const deadline = setTimeout(() => void this.cancelTurn({ status: "timed_out", error: late }), timeoutMs);
    let end: TurnEnd;
    try {
      const { stopReason, usage } = await connection.prompt(text);
      const status = stopReason === "end_turn" ? "completed" : stopReason === "cancelled" ? "cancelled" : "incomplete";
      end = { status, stopReason, usage };
    } catch (error) {
      end = { status: "failed", error: MeshError.from(error) };
      if (!(error instanceof Refusal)) void this.fail(MeshError.from(error));
    }
    clearTimeout(deadline);
    this.#transcript.flush();
    if (this.isStopping) return this.stopped;
    // Some providers call a turn that was cut short finished, and others failed.
    this.stored.endTurn(this.#cancelling ? { ...end, error: undefined, ...this.#cancelling } : end);
    return this.resetIdleTimer();
  }
}
