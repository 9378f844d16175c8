import type { Capability } from "../api/capabilities.js";
import { messageOf } from "../api/errors.js";
import type { Log } from "../state/log.js";
import { Agents } from "./agents/agents.js";
import { Drafts } from "./files/drafts.js";
import { Paths } from "./files/paths.js";
import { Gpus } from "./gpus.js";
import { Jobs } from "./jobs/jobs.js";
import { Launcher } from "./launcher.js";
import { Screen } from "./screen/screen.js";
import { Terminals } from "./terminals/terminals.js";
import { Partials } from "./transfer/partials.js";

const TIDY_MS = 3_600_000;

/** The work that this machine offers. */
export class Services {
  readonly launcher: Launcher;
  readonly gpus: Gpus;
  readonly jobs: Jobs;
  readonly terminals: Terminals;
  readonly paths: Paths;
  readonly drafts: Drafts;
  readonly partials: Partials;
  readonly screen: Screen;
  readonly agents: Agents;
  /** The loopback API's port, which no forward may reach. Set once it is listening. */
  apiPort = 0;

  constructor(
    home: string,
    private readonly log: Log,
    machineName: () => string,
  ) {
    this.launcher = new Launcher(log, machineName);
    this.gpus = new Gpus(this.launcher.login);
    this.jobs = new Jobs(home, this.launcher, this.gpus);
    this.terminals = new Terminals(home, this.launcher);
    this.paths = new Paths(home, this.launcher);
    this.drafts = new Drafts(home);
    this.partials = new Partials(home);
    this.screen = new Screen(home, this.launcher);
    this.agents = new Agents({ home, log, launcher: this.launcher, paths: this.paths });
    this.#tidy();
    setInterval(() => this.#tidy(), TIDY_MS).unref();
  }

  /** Ends the lasting work of owners who have lost the right to it. Jobs go on, for a person to judge. */
  enforce(mayUse: (owner: string, capability: Capability) => boolean): void {
    this.terminals.closeUnless((owner) => mayUse(owner, "terminal")).catch((error) => this.log.error(messageOf(error)));
    this.agents.closeUnless((owner) => mayUse(owner, "agents"));
  }

  #tidy(): void {
    this.jobs.forgetOld().catch((error) => this.log.warn(`tidying jobs failed: ${messageOf(error)}`));
    try {
      this.terminals.forgetOld();
      this.partials.forgetOld();
      this.agents.forgetOld();
    } catch (error) {
      this.log.warn(`tidying failed: ${messageOf(error)}`);
    }
  }
}
