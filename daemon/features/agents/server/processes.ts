/** Starting providers, and making sure that each ends with all that it started, even if the daemon is killed. */
import { randomBytes } from "node:crypto";
import { readdirSync, rmSync } from "node:fs";
import { isAbsolute, join, posix } from "node:path";
import { MeshError, messageOf } from "../../../base/errors.js";
import { findProgram } from "../../../platform/find-program.js";
import type { Env, Launch, Launched } from "../../../platform/launch.js";
import { identify, signalGroup, type ProcessId } from "../../../platform/processes.js";
import { endTree } from "../../../platform/process-tree.js";
import type { Invocation } from "../../../platform/shell.js";
import { spawnCommand } from "../../../platform/spawn.js";
import type { AgentSettings } from "../../../state/agent-settings.js";
import { attempt, readNote } from "../../../state/notes.js";
import { replaceFile, replaceJson } from "../../../state/replace.js";
import { NESTED_POLICIES, nestedPath, removeContainer, requireDocker, runArguments } from "./docker.js";
import { AgentFolder, makeFolder, type AgentDependencies } from "./folder.js";
import type { Place } from "./policy.js";
import { notInstalled, type Provider } from "./providers.js";

const RUN_VARIABLE = "MESH_AGENT_RUN";
/** Time to save its session, and short enough for `mesh down`, which waits 8 s. */
const GRACE_MS = 1500;

interface Note {
  run: string;
  leader?: ProcessId;
  container?: string;
}

export interface Plan {
  note: Note;
  launch: Launch;
  /** The workspace, as the provider will see it. */
  cwd: string;
}

export interface ProviderProcess extends Launched {
  /** Returns whether every process was seen to end. If not, the next call tries again. */
  end(): Promise<boolean>;
}

export class Processes {
  readonly #running = new Set<ProviderProcess>();
  #isEnding = false;

  constructor(private readonly deps: AgentDependencies) {}

  /** The login environment, which is where a provider expects its own keys. */
  async environment(provider?: Provider): Promise<Env> {
    return { ...(await this.deps.launcher.login.forTools()), ...provider?.env };
  }

  locate({ command }: Provider, env: Env): Promise<Invocation | undefined> {
    const isPath = !isAbsolute(command) && /[/\\]/.test(command);
    return findProgram(isPath ? this.deps.launcher.absolutePath(command) : command, env);
  }

  async plan(
    provider: Provider,
    { workspace, mode }: Place,
    hasTools: boolean,
    settings: AgentSettings,
  ): Promise<Plan> {
    const { home } = this.deps;
    const run = randomBytes(8).toString("hex");
    const { policy, env: narrowing } = (hasTools ? undefined : provider.withoutTools) ?? {};
    const env = { ...(await this.environment(provider)), ...narrowing, PWD: workspace, [RUN_VARIABLE]: run };
    const policies = policy && makeFolder(home, AgentFolder.policies);
    if (policy && policies) replaceFile(join(policies, policy.name), policy.text, { durable: false });
    const policyPath =
      policy && (mode === "host" ? join(policies ?? "", policy.name) : posix.join(NESTED_POLICIES, policy.name));
    const args = [...provider.args, ...(policy?.flags.map((flag) => `${flag}=${policyPath}`) ?? [])];

    if (mode === "host") {
      const found = await this.locate(provider, env);
      if (!found) throw notInstalled(provider);
      const launch = { program: found.program, args: [...found.args, ...args], cwd: workspace, env };
      return { note: { run }, launch, cwd: workspace };
    }
    const { program, image } = await requireDocker(settings.image, env);
    const container = `mesh-agent-${run}`;
    const dockerLine = runArguments({
      container,
      image,
      dockerArgs: settings.dockerArgs,
      workspace,
      home: makeFolder(home, join(AgentFolder.homes, provider.name)),
      policies,
      variables: Object.keys({ ...provider.env, ...narrowing }),
      command: provider.command,
      args,
    });
    const launch = { program, args: dockerLine, cwd: workspace, env };
    return { note: { run, container }, launch, cwd: nestedPath(workspace) };
  }

  async start({ note, launch }: Plan): Promise<ProviderProcess> {
    const path = join(makeFolder(this.deps.home, AgentFolder.processes), `${note.run}.json`);
    // First without a pid, so that nothing ever runs that is not on record.
    replaceJson(path, note, { durable: false });
    const child = await spawnCommand(launch, false).catch((error: unknown) => {
      attempt(() => rmSync(path));
      throw new MeshError("provider_unavailable", messageOf(error));
    });
    const whole = { ...note, leader: identify(child.pid) };
    // Where the environment mark cannot be read, only the process group finds the children of a leader that has exited.
    void child.ended.then(() => ending ?? signalGroup(child.pid, "SIGKILL"));
    let ending: Promise<boolean> | undefined;
    const started: ProviderProcess = {
      ...child,
      end: () =>
        (ending ??= this.#end(path, whole, launch.env)
          .catch(() => false)
          .then((isGone) => {
            for (const stream of [child.stdin, child.stdout, child.stderr]) stream?.destroy();
            if (isGone) this.#running.delete(started);
            else ending = undefined;
            return isGone;
          })),
    };
    this.#running.add(started);
    try {
      if (this.#isEnding) throw new MeshError("daemon_stopping", "The mesh daemon there is stopping.");
      replaceJson(path, whole, { durable: false });
      return started;
    } catch (error) {
      await started.end();
      throw error;
    }
  }

  async endAll(): Promise<void> {
    this.#isEnding = true;
    await Promise.all([...this.#running].map((running) => running.end()));
  }

  async endLeftovers(): Promise<void> {
    const folder = join(this.deps.home, AgentFolder.processes);
    let names: string[] = [];
    attempt(() => (names = readdirSync(folder)));
    const endOne = async (path: string): Promise<unknown> => {
      const note = readNote<Note>(path);
      if (typeof note?.run !== "string") return attempt(() => rmSync(path));
      return this.#end(path, note, note.container ? await this.environment() : {});
    };
    await Promise.all(names.map((name) => endOne(join(folder, name))));
  }

  async #end(path: string, { run, leader, container }: Note, env: Env): Promise<boolean> {
    const hasEnded = await endTree({ leader, mark: `${RUN_VARIABLE}=${run}` }, "SIGTERM", GRACE_MS);
    const isGone = (container === undefined || (await removeContainer(container, env))) && hasEnded;
    // Otherwise the note stays, and the next start tries again.
    if (isGone) attempt(() => rmSync(path));
    else this.deps.log.warn({ pid: leader?.pid, container }, "a helper's provider was not seen to end");
    return isGone;
  }
}
