import { EventEmitter } from "node:events";
import { within } from "../async.js";
import type { LoginEnvironment } from "../platform/login-env.js";
import { probeNvidia, type Probe } from "../platform/nvidia.js";

/** This machine's NVIDIA cards. Only one probe runs at a time, and nobody has to wait for it. */
export class Gpus extends EventEmitter<{ probed: [Probe] }> {
  #probing: Promise<Probe> | undefined;

  constructor(private readonly login: LoginEnvironment) {
    super();
  }

  async probe(patienceMs: number): Promise<Probe> {
    this.#probing ??= this.#run().finally(() => (this.#probing = undefined));
    return (
      (await within(patienceMs, this.#probing)) ?? {
        status: "failed",
        cards: [],
        problem: "nvidia-smi has not answered yet",
      }
    );
  }

  async #run(): Promise<Probe> {
    const probe = await probeNvidia(await this.login.forTools());
    this.emit("probed", probe);
    return probe;
  }
}
