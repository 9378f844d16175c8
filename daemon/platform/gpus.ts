import { EventEmitter } from "node:events";
import { within } from "../base/async.js";
import { singleFlight } from "./disk.js";
import type { LoginEnvironment } from "./login-env.js";
import { probeNvidia, type Probe } from "./nvidia.js";

/** How long a slow driver's last answer may stand in for the next. */
const RECENT_MS = 30_000;

/** This machine's NVIDIA cards. Only one probe runs at a time, and nobody has to wait for it. */
export class Gpus extends EventEmitter<{ probed: [Probe] }> {
  readonly probe = singleFlight(() => this.#run());
  #last: { probe: Probe; at: number; tookMs: number } | undefined;

  constructor(private readonly login: LoginEnvironment) {
    super();
  }

  async recent(timeoutMs: number): Promise<Probe> {
    const fresh = await within(timeoutMs, this.probe());
    if (fresh) return fresh;
    const last = this.#last;
    const isUsuallySlow = last && last.tookMs > timeoutMs && performance.now() - last.at < RECENT_MS;
    return isUsuallySlow ? last.probe : { status: "failed", cards: [], problem: "nvidia-smi has not answered yet" };
  }

  async #run(): Promise<Probe> {
    const env = await this.login.forTools();
    const start = performance.now();
    const probe = await probeNvidia(env);
    this.#last = { probe, at: performance.now(), tookMs: performance.now() - start };
    this.emit("probed", probe);
    return probe;
  }
}
