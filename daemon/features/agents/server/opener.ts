/** Starting, resuming, reclaiming and forking. */
import { randomBytes } from "node:crypto";
import { onAbort } from "../../../base/async.js";
import { ERRORS, MeshError } from "../../../base/errors.js";
import type { Caller } from "../../../rpc/caller.js";
import type { AgentSettings } from "../../../state/agent-settings.js";
import { attempt } from "../../../state/notes.js";
import type { HelperSummary, OpenHelper } from "../api.js";
import { AGENT_LIMITS } from "../limits.js";
import { Connection } from "./connection.js";
import { mayClaim, type Helpers } from "./helpers.js";
import type { LiveHelper } from "./live-helper.js";
import type { Policy } from "./policy.js";
import type { Processes, ProviderProcess } from "./processes.js";
import { findProvider, holdsWithoutTools } from "./providers.js";
import { notFound } from "./reader.js";
import type { Store } from "./store.js";
import type { HelperRecord, StoredHelper } from "./stored-helper.js";

interface Start {
  settings: AgentSettings;
  /** The provider's own id of the session to go on from. */
  from: string | undefined;
  fork: boolean;
  allowUnverified: boolean;
}

export class Opener {
  constructor(
    private readonly store: Store,
    private readonly helpers: Helpers,
    private readonly policy: Policy,
    private readonly processes: Processes,
  ) {}

  async open(request: OpenHelper, caller: Caller): Promise<HelperSummary> {
    const { resumeSession, resumeProviderSession, fork = false } = request;
    caller.note({ resumeSession, provider: request.provider, workspace: request.workspace });
    const settings = this.policy.settings();
    const before = resumeSession === undefined ? undefined : this.#claimable(resumeSession, caller).record;
    const choices = await this.#choices(request, before, settings, caller);
    const ending = resumeSession === undefined ? undefined : this.helpers.live(resumeSession);
    if (ending?.isStopping) await ending.stopped;
    caller.signal.throwIfAborted();

    // Nothing waits from here until the helper is live, so two opens cannot both take the last place.
    const source = resumeSession === undefined ? undefined : this.#claimable(resumeSession, caller);
    const earlier = source?.record;
    const resumed = fork ? undefined : source;
    const running = resumed && this.helpers.live(resumed.id);
    const allowUnverified = request.allowUnverified ?? (earlier?.owner === caller.owner && earlier.unverified);
    if (running) return this.#reclaim(running, { ...request, allowUnverified }, choices, caller);

    const from = resumeProviderSession ?? (earlier?.hasHistory ? (earlier.providerSessionId ?? undefined) : undefined);
    if (from !== undefined) this.#requireFree(choices.provider, from, fork, source, caller);
    this.helpers.requireRoom(caller.owner, true);
    const helper =
      resumed ?? this.store.create(newRecord(choices, caller, from, fork ? (resumeSession ?? from) : undefined));
    const { provider, workspace, mode, nativeTools } = choices;
    caller.note({ sessionId: helper.id, provider, workspace, mode, nativeTools, fork: fork || undefined });
    try {
      helper.update({ ...choices, owner: caller.owner, orphaned: false, state: "starting" });
      await this.#start(this.helpers.makeLive(helper), { settings, from, fork, allowUnverified }, caller);
    } catch (error) {
      if (!resumed) attempt(() => this.store.delete(helper));
      // A resume that failed changes no choice, and takes no orphan.
      else if (earlier && !helper.isLive)
        attempt(() => helper.update({ ...earlier, state: helper.record.state, failures: helper.record.failures }));
      throw error;
    }
    attempt(() => this.store.forgetSurplus());
    return helper.summary();
  }

  #claimable(id: string, caller: Caller): StoredHelper {
    const helper = this.store.get(id);
    if (helper && mayClaim(caller, helper.record)) return helper;
    throw notFound(id);
  }

  async #choices(
    request: OpenHelper,
    earlier: HelperRecord | undefined,
    settings: AgentSettings,
    caller: Caller,
  ): Promise<Choices> {
    const provider = request.provider ?? earlier?.provider;
    const typed = request.workspace ?? earlier?.workspace;
    if (provider === undefined || typed === undefined) {
      throw new MeshError("invalid_argument", "A new helper needs a provider and a workspace.", {
        suggestion: "See what that machine offers with mesh agent capabilities MACHINE, or agent_capabilities.",
      });
    }
    findProvider(settings, provider);
    const mode = request.mode ?? earlier?.mode ?? "host";
    const workspace = await this.policy.require({ workspace: typed, mode }, caller, settings);
    const place = { provider, mode, workspace };
    // A provider files its sessions by folder, under a home that differs by mode.
    if (earlier) requireSame(place, earlier, "A resumed or forked helper");
    return {
      ...place,
      // Tools are never inherited: each start must ask for them.
      nativeTools: request.nativeTools ?? "none",
      model: request.model ?? earlier?.model ?? null,
      name: request.name ?? earlier?.name ?? null,
      tags: [...new Set(request.tags ?? earlier?.tags)],
      storeThinking: request.storeThinking ?? earlier?.storeThinking ?? false,
      idleTimeoutSecs: request.idleTimeoutSecs ?? earlier?.idleTimeoutSecs ?? AGENT_LIMITS.defaultIdleSecs,
    };
  }

  #reclaim(live: LiveHelper, request: OpenHelper, choices: Choices, caller: Caller): HelperSummary {
    const { nativeTools, model, allowUnverified } = request;
    const { stored } = live;
    if (stored.record.state === "starting") {
      throw new MeshError("turn_in_progress", `${stored.id} is still starting.`, {
        suggestion: "Try again in a moment.",
      });
    }
    requireSame({ nativeTools, model }, stored.record, "Until it is closed, a helper");
    const { unverified, provider, providerVersion } = stored.record;
    if (unverified && !allowUnverified) throw notVerified(releaseOf(provider, providerVersion));
    if (stored.record.orphaned) this.helpers.requireRoom(caller.owner, false);
    stored.update({ ...choices, nativeTools: stored.record.nativeTools, owner: caller.owner, orphaned: false });
    live.resetIdleTimer();
    return stored.summary();
  }

  /** The provider's session id must not give access to someone else's helper, or put two processes on one session. */
  #requireFree(provider: string, from: string, fork: boolean, source: StoredHelper | undefined, caller: Caller): void {
    for (const { id, record, isLive } of this.store.all()) {
      if (record.provider !== provider || record.providerSessionId !== from) continue;
      if (!source && !mayClaim(caller, record)) throw notFound(`with the session ${from}`);
      if (isLive && !fork) {
        throw new MeshError("invalid_argument", `That session is already open, as ${id}.`, {
          suggestion: "Use that helper, or fork it.",
        });
      }
    }
  }

  async #start(live: LiveHelper, start: Start, caller: Caller): Promise<void> {
    const { startMs } = AGENT_LIMITS;
    const message = `${live.stored.record.provider} was not ready within ${startMs / 1000} s.`;
    const late = new MeshError("provider_unavailable", message);
    const deadline = setTimeout(() => void live.fail(late), startMs);
    const withdraw = onAbort(caller.signal, () => void live.close("Its caller went while it was starting."));
    try {
      await this.#handshake(live, start);
    } catch (error) {
      const cause = MeshError.from(error);
      const failure = cause.is("provider_failed") ? startFailure(cause) : cause;
      await live.fail(failure);
      throw failure;
    } finally {
      clearTimeout(deadline);
      withdraw();
    }
  }

  async #handshake(live: LiveHelper, { settings, from, fork, allowUnverified }: Start): Promise<void> {
    const { stored } = live;
    const provider = findProvider(settings, stored.record.provider);
    const hasTools = stored.record.nativeTools === "all";
    const plan = await this.processes.plan(provider, stored.record, hasTools, settings);
    const start = async (): Promise<ProviderProcess> => {
      await this.policy.requireUnmoved(stored.record);
      return this.processes.start(plan);
    };
    const connection = await live.connect(() => Connection.to(provider.name, start, live));
    const abilities = await connection.initialize();
    const release = releaseOf(provider.name, abilities.version);
    const unverified = !hasTools && !holdsWithoutTools(provider, abilities, plan.launch.env);
    if (unverified && !allowUnverified) throw notVerified(release);
    if (fork && !abilities.canFork) throw new MeshError("fork_unsupported", `${release} cannot fork a session.`);
    const meta = hasTools ? undefined : provider.withoutTools?.meta;
    const session = { cwd: plan.cwd, from, fork, model: stored.record.model, meta };
    const { sessionId, model } = await connection.open(abilities, session);
    live.throwIfStopping();
    live.canSteer = abilities.canSteer;
    const providerVersion = abilities.version;
    stored.update({ state: "idle", providerSessionId: sessionId, providerVersion, model, unverified });
    const how = fork ? "Forked" : from === undefined ? "Opened" : "Resumed";
    stored.append({ kind: "state", turnId: null, status: "idle", text: `${how} with ${release}.` });
    live.resetIdleTimer();
  }
}

type Choices = Pick<
  HelperRecord,
  "provider" | "workspace" | "mode" | "nativeTools" | "model" | "name" | "tags" | "storeThinking" | "idleTimeoutSecs"
>;

function requireSame(asked: Partial<Choices>, record: HelperRecord, who: string): void {
  for (const name of Object.keys(asked) as (keyof Choices)[]) {
    if (asked[name] === undefined || asked[name] === record[name]) continue;
    throw new MeshError("invalid_argument", `${who} keeps its ${name}, which is ${String(record[name])}.`, {
      suggestion: "Leave that out, or open a new helper.",
    });
  }
}

function releaseOf(provider: string, version: string | null): string {
  return `${provider} ${version ?? "(of an unknown version)"}`;
}

function notVerified(release: string): MeshError {
  return new MeshError("policy_unsupported", `${release} is not known to keep from using tools when told to.`);
}

function startFailure({ message, suggestion }: MeshError): MeshError {
  const isGeneral = suggestion === ERRORS.provider_failed.suggestion;
  return new MeshError("provider_unavailable", message, { suggestion: isGeneral ? undefined : suggestion });
}

function newRecord(
  choices: Choices,
  caller: Caller,
  from: string | undefined,
  forkedFrom: string | undefined,
): HelperRecord {
  const now = new Date().toISOString();
  return {
    ...choices,
    sessionId: `agent-${randomBytes(6).toString("hex")}`,
    owner: caller.owner,
    state: "starting",
    orphaned: false,
    providerVersion: null,
    providerSessionId: forkedFrom === undefined ? (from ?? null) : null,
    hasHistory: from !== undefined,
    unverified: false,
    forkedFrom: forkedFrom ?? null,
    createdAt: now,
    lastActiveAt: now,
    turnCount: 0,
    turns: [],
    usage: null,
    context: null,
    failures: [],
    toolCalls: [],
    toolCallsOmitted: 0,
  };
}
