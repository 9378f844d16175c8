import type { Capability } from "../base/capabilities.js";
import { errnoOf, messageOf } from "../base/errors.js";
import { Agents } from "../features/agents/server/agents.js";
import { Drafts } from "../features/files/server/drafts.js";
import { Jobs } from "../features/jobs/server/jobs.js";
import { Screen } from "../features/screen/server/screen.js";
import { Terminals } from "../features/terminals/server/terminals.js";
import { Transfers } from "../features/transfers/server/transfers.js";
import { Gpus } from "../platform/gpus.js";
import { Launcher } from "../platform/launcher.js";
import { Paths } from "../platform/paths.js";
import { hasLostLock } from "../state/lock.js";
import type { Log } from "../state/log.js";

const TIDY_MS = 3_600_000;
const ENFORCE_RETRY_MS = 1000;

/** The work that this machine offers. */
export class Services {
  readonly launcher: Launcher;
  readonly gpus: Gpus;
  readonly jobs: Jobs;
  readonly terminals: Terminals;
  readonly paths: Paths;
  readonly drafts: Drafts;
  readonly transfers: Transfers;
  readonly screen: Screen;
  readonly agents: Agents;
  /** The loopback API's port, which no forward may reach. Set once it is listening. */
  apiPort = 0;
  #enforceTimer: NodeJS.Timeout | undefined;

  constructor(
    private readonly home: string,
    private readonly log: Log,
    machineName: () => string,
  ) {
    this.launcher = new Launcher(log, machineName);
    this.gpus = new Gpus(this.launcher.login);
    this.jobs = new Jobs(home, this.launcher, this.gpus);
    this.terminals = new Terminals(home, this.launcher);
    this.paths = new Paths(home, this.launcher);
    this.drafts = new Drafts(home);
    this.transfers = new Transfers(home, this.paths);
    this.screen = new Screen(home, this.launcher);
    this.agents = new Agents({ home, log, launcher: this.launcher, paths: this.paths });
    this.#tidy();
    setInterval(() => this.#tidy(), TIDY_MS).unref();
  }

  /** Ends the lasting work of owners who have lost the right to it. Jobs go on, for a person to judge. */
  enforce(mayUse: (owner: string, capability: Capability) => boolean): void {
    void this.#closeTerminals((owner) => mayUse(owner, "terminal"));
    this.agents.closeUnless((owner) => mayUse(owner, "agents"));
  }

  /** Never throws: access ends whether or not the jobs can be listed. */
  jobsOf(owners: readonly string[]): ReturnType<Jobs["runningFor"]> {
    try {
      return this.jobs.runningFor(owners);
    } catch (error) {
      this.log.warn({ owners }, `the jobs that were left running could not be listed: ${messageOf(error)}`);
      return [];
    }
  }

  /** Goes on until a look finds none to close. Looking and closing both need descriptors, which a peer can use up. */
  async #closeTerminals(mayKeep: (owner: string) => boolean, isRetry = false): Promise<void> {
    let isDone = true;
    try {
      await this.terminals.closeUnless((owner) => {
        isDone &&= mayKeep(owner);
        return mayKeep(owner);
      });
    } catch (error) {
      // A terminal whose folder is gone closes by itself.
      if (errnoOf(error) === "ENOENT") return;
      if (!isRetry) this.log.warn(`closing terminals failed, and will be retried: ${messageOf(error)}`);
      isDone = false;
    }
    if (isDone) return;
    clearTimeout(this.#enforceTimer);
    this.#enforceTimer = setTimeout(() => void this.#closeTerminals(mayKeep, true), ENFORCE_RETRY_MS).unref();
  }

  #tidy(): void {
    if (hasLostLock(this.home)) return;
    this.jobs.forgetOld().catch((error) => this.log.warn(`tidying jobs failed: ${messageOf(error)}`));
    for (const store of [this.terminals, this.transfers, this.agents]) {
      try {
        store.forgetOld();
      } catch (error) {
        this.log.warn(`tidying failed: ${messageOf(error)}`);
      }
    }
  }
}
