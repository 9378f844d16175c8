/** What this machine offers. A provider's abilities come from a handshake, in which no session is opened. */
import { stat } from "node:fs/promises";
import { within } from "../../../base/async.js";
import { MeshError, messageOf } from "../../../base/errors.js";
import { onPath } from "../../../platform/real-path.js";
import type { AgentSettings } from "../../../state/agent-settings.js";
import type { AgentCapabilities, AskCapabilities, ProviderFacts } from "../api.js";
import { AGENT_LIMITS } from "../limits.js";
import { Connection } from "./connection.js";
import { requireDocker } from "./docker.js";
import { AgentFolder, makeFolder } from "./folder.js";
import { hostRefusal, type Policy } from "./policy.js";
import type { Processes } from "./processes.js";
import { findProvider, holdsWithoutTools, listProviders, notInstalled, type Provider } from "./providers.js";

/** An upgrade behind a wrapper script changes nothing that could be seen from here. */
const FRESH_MS = 10 * 60_000;

interface Probe {
  /** What was probed: the settings, and the program's time. */
  key: string;
  facts: Promise<ProviderFacts>;
  endedAt?: number;
}

export class Capabilities {
  readonly #probes = new Map<string, Probe>();

  constructor(
    private readonly home: string,
    private readonly policy: Policy,
    private readonly processes: Processes,
  ) {}

  async describe({ provider, fields, probe, refresh }: AskCapabilities): Promise<AgentCapabilities> {
    const settings = this.policy.settings();
    const asked = provider === undefined ? listProviders(settings) : [findProvider(settings, provider)];
    const probes = (field: string): boolean => probe && (fields?.includes(field) ?? true);
    const [nested, providers] = await Promise.all([
      this.#nested(settings, probes("modes")),
      Promise.all(asked.map((one) => this.#facts(one, settings, probes("providers"), refresh))),
    ]);
    const refusal = hostRefusal(settings.host, this.policy.inContainer);
    const host = { available: !refusal, problem: refusal?.message ?? null };
    return { providers, modes: { host, nested }, workspaces: settings.workspaces, limits: AGENT_LIMITS };
  }

  async #nested({ image }: AgentSettings, mayProbe: boolean): Promise<AgentCapabilities["modes"]["nested"]> {
    if (image !== undefined && !mayProbe) return { available: null, problem: null };
    return requireDocker(image, await this.processes.environment()).then(
      () => ({ available: true, problem: null }),
      (error) => ({ available: false, problem: messageOf(error) }),
    );
  }

  async #facts(
    provider: Provider,
    settings: AgentSettings,
    mayProbe: boolean,
    refresh: boolean,
  ): Promise<ProviderFacts> {
    const found = await this.processes.locate(provider, await this.processes.environment(provider));
    if (!found) {
      const { message, suggestion } = notInstalled(provider);
      return { ...unprobed(provider), installed: false, problem: `${message} ${suggestion}` };
    }
    const stats = await onPath(found.program, (real) => stat(real)).catch(() => undefined);
    const key = JSON.stringify([provider, found, stats?.ctimeMs]);
    const earlier = this.#probes.get(provider.name);
    // One in progress is always shared, so that refreshing cannot pile up processes.
    const isFresh = earlier?.endedAt === undefined || (!refresh && performance.now() - earlier.endedAt < FRESH_MS);
    if (earlier?.key === key && isFresh && (mayProbe || earlier.endedAt !== undefined)) return earlier.facts;
    if (!mayProbe) return unprobed(provider);
    const probe: Probe = {
      key,
      facts: this.#probe(provider, settings).catch((error) => ({ ...unprobed(provider), problem: messageOf(error) })),
    };
    this.#probes.set(provider.name, probe);
    const facts = await probe.facts;
    // A failure is not remembered: its owner is probably mending it.
    probe.endedAt = facts.probed ? performance.now() : -Infinity;
    return facts;
  }

  async #probe(provider: Provider, settings: AgentSettings): Promise<ProviderFacts> {
    const place = { workspace: makeFolder(this.home, AgentFolder.empty), mode: "host" } as const;
    const plan = await this.processes.plan(provider, place, false, settings);
    const connection = await Connection.to(provider.name, () => this.processes.start(plan));
    const abilities = await within(AGENT_LIMITS.startMs, connection.initialize()).finally(() => connection.end());
    if (!abilities)
      throw new MeshError(
        "provider_unavailable",
        `${provider.name} did not answer within ${AGENT_LIMITS.startMs / 1000} s.`,
      );
    return {
      ...unprobed(provider),
      probed: true,
      version: abilities.version,
      resume: abilities.resumeBy !== undefined,
      fork: abilities.canFork,
      steer: abilities.canSteer,
      withoutTools: holdsWithoutTools(provider, abilities, plan.launch.env) ? "verified" : "unverified",
    };
  }
}

function unprobed({ name }: Provider): ProviderFacts {
  return {
    name,
    installed: true,
    probed: false,
    version: null,
    resume: null,
    fork: null,
    steer: null,
    withoutTools: null,
    problem: null,
  };
}
