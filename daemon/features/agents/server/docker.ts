/** Nested mode: a provider in a container that sees only its workspace and a home of its own. */
import { execFile } from "node:child_process";
import { MeshError } from "../../../base/errors.js";
import { findProgram } from "../../../platform/find-program.js";
import type { Env } from "../../../platform/launch.js";

const DOCKER_DEADLINE_MS = 4000;
const NESTED_HOME = "/home/helper";
export const NESTED_POLICIES = "/etc/mesh-policies";

export interface Nesting {
  container: string;
  image: string;
  /** The owner's own, from the settings. */
  dockerArgs: string[];
  workspace: string;
  home: string;
  policies: string | undefined;
  /** Only names: Docker takes the values from its own environment, so no secret is on a command line. */
  variables: string[];
  command: string;
  args: string[];
}

/** The same path where it can be, so that what the helper says of files is true outside too. */
export function nestedPath(workspace: string): string {
  return process.platform === "win32" ? "/workspace" : workspace;
}

export function runArguments(nesting: Nesting): string[] {
  const { container, image, dockerArgs, workspace, home, policies, variables, command, args } = nesting;
  return [
    ...["run", "--rm", "--interactive", "--init", "--pull=never", `--name=${container}`],
    ...["--cap-drop=ALL", "--security-opt=no-new-privileges", "--pids-limit=2048"],
    ...(process.getuid ? [`--user=${process.getuid()}:${process.getgid?.()}`] : []),
    mount(workspace, nestedPath(workspace)),
    mount(home, NESTED_HOME),
    ...(policies ? [`${mount(policies, NESTED_POLICIES)},readonly`] : []),
    `--workdir=${nestedPath(workspace)}`,
    `--env=HOME=${NESTED_HOME}`,
    ...variables.map((name) => `--env=${name}`),
    ...dockerArgs,
    `--entrypoint=${command}`,
    image,
    ...args,
  ];
}

/** Docker reads this as CSV, so a comma in a folder's name could otherwise add an option. */
function mount(source: string, target: string): string {
  const quote = (field: string): string => `"${field.replaceAll('"', '""')}"`;
  return `--mount=type=bind,${quote(`source=${source}`)},${quote(`target=${target}`)}`;
}

/** Returns Docker's program and the image, once the engine has said that it has it. */
export async function requireDocker(image: string | undefined, env: Env): Promise<{ program: string; image: string }> {
  if (image === undefined)
    throw new MeshError("nested_unavailable", "The machine's owner has named no image for nested mode.");
  const program = (await findProgram("docker", env))?.program;
  if (program === undefined) throw new MeshError("nested_unavailable", "Docker is not installed on that machine.");
  const problem = await docker(program, ["image", "inspect", "--format={{.Id}}", image], env);
  if (problem !== undefined) throw new MeshError("nested_unavailable", `Docker cannot run ${image} there: ${problem}`);
  return { program, image };
}

/** Ending Docker's client does not end the container. Returns whether it is gone. */
export async function removeContainer(container: string, env: Env): Promise<boolean> {
  const found = await findProgram("docker", env).catch(() => undefined);
  if (!found) return false;
  const problem = await docker(found.program, ["rm", "--force", container], env);
  return problem === undefined || /no such container|already in progress/i.test(problem);
}

/** Resolves to what went wrong, if anything. */
function docker(program: string, args: string[], env: Env): Promise<string | undefined> {
  const options = { env, timeout: DOCKER_DEADLINE_MS, killSignal: "SIGKILL", windowsHide: true } as const;
  return new Promise((resolve) =>
    execFile(program, args, options, (error, _stdout, stderr) =>
      resolve(error ? stderr.trim().slice(0, 500) || (error.killed ? "it did not answer." : "it failed.") : undefined),
    ),
  );
}
