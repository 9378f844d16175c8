/**
 * Stops the daemon and starts it again, as the same program or a new one. The daemon may be the only way into its
 * machine, so a guard process watches this one and completes its work, and the stable path changes only once a new
 * program has passed its trial.
 */
import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { ignore, pollUntil } from "../../daemon/base/async.js";
import { MeshError, messageOf } from "../../daemon/base/errors.js";
import { ensureDaemon, stopDaemon } from "../../daemon/control.js";
import { startRestarter, type RestartPlan, type Upgrade } from "../../daemon/features/daemon/restart.js";
import { identify, isRunning, type ProcessId } from "../../daemon/platform/processes.js";
import { moveToOwnScope } from "../../daemon/platform/scope.js";
import { DAEMON_FILE } from "../../daemon/state/daemon-address.js";
import { acquireLock, lockHolder } from "../../daemon/state/lock.js";
import { attempt } from "../../daemon/state/notes.js";
import { loadSettings } from "../../daemon/state/settings.js";
import { appFolder, currentRoot, setCurrent, updateCurrent, type Program } from "../../daemon/state/stable-path.js";
import { Service } from "../service/service.js";
import { removeUnused } from "./builds.js";
import { requireRunnable, requireSurvival, runTrial } from "./checks.js";
import { followStablePath } from "./follow.js";
import { readProgress, writeProgress, type Progress } from "./progress.js";

/** For the answer to reach whoever asked, through the daemon that is about to stop. */
const REPLY_GRACE_MS = 200;
/** A restarter that has just finished holds the lock until it exits. */
const LOCK_WAIT_MS = 3000;
/** A killed daemon may be seen to have gone a moment after its commands. */
const DYING_MS = 1000;
const START_ATTEMPTS = 3;

export class Restarter {
  readonly #service: Service;
  #isService = false;
  #guard: number | undefined;

  constructor(
    private readonly plan: RestartPlan,
    private readonly script: string,
  ) {
    // The service manager is found through the daemon's variables.
    Object.assign(process.env, plan.env);
    this.#service = new Service(plan.home);
  }

  /** Throws, with the daemon untouched, if it might not come back. */
  async prepare(): Promise<void> {
    const { home, env, program } = this.plan;
    await this.#lock();
    loadSettings(home, env);
    await requireRunnable(program);
    this.#isService = this.#service.runsDaemon();
    if (!this.#isService) {
      await moveToOwnScope(process.pid);
      requireSurvival(home);
    }
    const guard = { restarter: identify(process.pid), isService: this.#isService };
    this.#guard = (await startRestarter({ ...this.plan, guard }, this.script)).pid;
    this.#record({ step: "stopping" });
  }

  async run(): Promise<void> {
    const { home, env, program, upgrade } = this.plan;
    await sleep(REPLY_GRACE_MS);
    if (upgrade) {
      try {
        await runTrial(home, env, upgrade, () => this.#record({ step: "trying" }));
        setCurrent(home, upgrade.program);
        await this.#complete(upgrade);
      } catch (error) {
        await this.#goBack(upgrade, messageOf(error));
      }
    } else {
      updateCurrent(home, program);
      // A service that release 0.3.0 wrote would start the copy that it names.
      if (this.#isService) {
        attempt(() => {
          setCurrent(home, program);
          this.#service.moveToStablePath();
        });
      }
      await this.#start(program);
    }
    attempt(() => this.#guard && process.kill(this.#guard, "SIGKILL"));
  }

  /** The guard's part. A restarter that finishes ends its guard. */
  async guard({ restarter, isService }: NonNullable<RestartPlan["guard"]>): Promise<void> {
    const { home, env, program, upgrade } = this.plan;
    await pollUntil(() => !isRunning(restarter), Infinity);
    await this.#lock();
    this.#isService = isService;
    if (!upgrade) return this.#start(program);
    const { id, step } = readProgress(home) ?? {};
    if (id === upgrade.id && (step === "upgraded" || step === "failed")) return;
    if (currentRoot(home) !== upgrade.program.root) return this.#goBack(upgrade, "The upgrade was interrupted.");
    await ensureDaemon(home, { program: upgrade.program, env })
      .then(() => this.#complete(upgrade))
      .catch((error: unknown) => this.#goBack(upgrade, messageOf(error)));
  }

  /** Starts the daemon again if it crashes or is killed while a build arrives. */
  async guardArrival(receiver: ProcessId): Promise<void> {
    const { home, env, program } = this.plan;
    const isService = this.#service.runsDaemon();
    await pollUntil(() => !isRunning(receiver), Infinity);
    if (isService) return;
    // A clean stop removes the daemon's address, and the holder of the lock is a restarter that has taken over.
    const hasCrashed = (): boolean =>
      !lockHolder(home) && existsSync(join(home, DAEMON_FILE)) && !lockHolder(appFolder(home));
    await pollUntil(hasCrashed, DYING_MS);
    if (hasCrashed()) await ensureDaemon(home, { program, env });
  }

  async #complete({ program }: Upgrade): Promise<void> {
    const { home, env } = this.plan;
    this.#record({ step: "completing" });
    const warnings = await followStablePath(home, program, this.#service);
    // The trial ran outside the service, which until now would have started the old program.
    if (this.#isService) await this.#start(program);
    else await ensureDaemon(home, { program, env });
    removeUnused(home, [program.root, this.plan.program.root]);
    this.#record({ step: "upgraded", warnings });
  }

  async #goBack(upgrade: Upgrade, cause: string): Promise<void> {
    const { home, program } = this.plan;
    if (currentRoot(home) === upgrade.program.root) attempt(() => setCurrent(home, program));
    await this.#start(program);
    removeUnused(home, [program.root]);
    this.#record({ step: "failed", cause });
  }

  /** Stops whatever daemon there is, and starts `program`: as the service if it was one and can be, or else by hand. */
  async #start(program: Program): Promise<void> {
    const { home, env, upgrade } = this.plan;
    if (this.#isService) {
      await stopDaemon(home);
      if (await this.#service.restart().then(() => true, ignore)) return;
    }
    for (let count = 0; count < START_ATTEMPTS; count++) {
      await stopDaemon(home);
      const isOwn = await ensureDaemon(home, { program, env }).catch(ignore);
      // Another's daemon will do after a restart. In an upgrade it may be the one on trial, come up late.
      if (isOwn || (isOwn === false && !upgrade)) return;
    }
  }

  async #lock(): Promise<void> {
    const app = appFolder(this.plan.home);
    mkdirSync(app, { recursive: true, mode: 0o700 });
    await pollUntil(() => !lockHolder(app), LOCK_WAIT_MS);
    if (lockHolder(app)) {
      throw new MeshError("restart_failed", "Another restart or upgrade is under way on this machine.", {
        suggestion: "Wait a minute, and try again.",
      });
    }
    acquireLock(app);
  }

  #record(progress: Omit<Progress, "id">): void {
    const { home, upgrade } = this.plan;
    if (upgrade) attempt(() => writeProgress(home, { id: upgrade.id, ...progress }));
  }
}
