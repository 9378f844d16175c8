import { EventEmitter } from "node:events";
import { within } from "../base/async.js";
import type { LoginEnvironment } from "./login-env.js";
import { probeNvidia, type Probe } from "./nvidia.js";

/** How long a slow driver's last answer may stand in for the next. */
const RECENT_MS = 30_000;

/** This machine's NVIDIA cards. Only one probe runs at a time, and nobody has to wait for it. */
export class Gpus extends EventEmitter<{ probed: [Probe] }> {
  #probing: Promise<Probe> | undefined;
  #last: { probe: Probe; at: number; tookMs: number } | undefined;

  constructor(private readonly login: LoginEnvironment) {
    super();
  }

  probe(): Promise<Probe> {
    return (this.#probing ??= this.#run().finally(() => (this.#probing = undefined)));
  }

  async recent(patienceMs: number): Promise<Probe> {
    const fresh = await within(patienceMs, this.probe());
    const last = this.#last;
    const isUsuallySlow = last && last.tookMs > patienceMs && performance.now() - last.at < RECENT_MS;
    return (
      fresh ??
      (isUsuallySlow ? last.probe : { status: "failed", cards: [], problem: "nvidia-smi has not answered yet" })
    );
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
