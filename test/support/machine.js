import { spawn } from "node:child_process";
import { once } from "node:events";
import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { request } from "node:http";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { isRunning } from "../../dist/daemon/platform/processes.js";
import { endTree } from "../../dist/daemon/platform/process-tree.js";
import { lockHolder } from "../../dist/daemon/state/lock.js";
import { readNote } from "../../dist/daemon/state/notes.js";
import { startInProcess } from "./in-process.js";
import { until, untilGone } from "./wait.js";

export const CLI = fileURLToPath(new URL("../../dist/cli/mesh.cjs", import.meta.url));

const IS_WINDOWS = process.platform === "win32";
/** The usual folder on macOS has too long a path for a socket below it. */
const TEMP = process.platform === "darwin" ? "/tmp" : tmpdir();
/** What programs on Windows cannot start without. */
const SYSTEM_VARIABLES = Object.fromEntries(
  Object.entries(IS_WINDOWS ? process.env : {}).filter(([name]) => /^(SystemRoot|ComSpec|PATHEXT|TE?MP)$/i.test(name)),
);

export function scratch(t) {
  const folder = realpathSync.native(mkdtempSync(join(TEMP, "mesh-test-")));
  t.teardown(() => {
    try {
      rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
    } catch (error) {
      // Windows keeps a folder while a file in it is open, as an in-process daemon's log is until the process ends.
      if (!IS_WINDOWS) throw error;
    }
  });
  return folder;
}

/** One machine: a scratch home, the built CLI, and a real daemon. */
export class Machine {
  #children = new Set();
  #stopInProcess;

  /**
   * `prefix` runs each of its programs, as `ip netns exec NAME` does. `timeouts` replaces some in a daemon process.
   * With `inProcess` the daemon runs in the test's process, and reaches only others that do: see in-process.js.
   */
  constructor(t, name, { env = {}, prefix = [], timeouts, inProcess = false } = {}) {
    if (inProcess && timeouts) throw new Error("in-process daemons share their time-outs: use override()");
    const root = scratch(t);
    this.name = name;
    this.prefix = prefix;
    this.inProcess = inProcess;
    this.home = join(root, "home");
    this.meshHome = join(this.home, ".mesh");
    mkdirSync(this.home);
    mkdirSync(join(root, "bin"));
    writeFileSync(join(root, "bin/mesh"), `#!/bin/sh\nexec '${process.execPath}' '${CLI}' "$@"\n`, { mode: 0o755 });
    this.env = {
      ...(IS_WINDOWS && { ...SYSTEM_VARIABLES, USERPROFILE: this.home }),
      PATH: [join(root, "bin"), process.env.PATH, "/usr/sbin", "/sbin"].join(delimiter),
      HOME: this.home,
      SHELL: "/bin/bash",
      MESH_HOME: this.meshHome,
      MESH_API_PORT: "0",
      MESH_PORT: "0",
      MESH_RELAY: "off",
      MESH_MDNS: "off",
      MESH_TEST_TIMEOUTS: JSON.stringify(timeouts),
      ...env,
    };
    t.teardown(async () => {
      await this.#cleanUp();
      const failures = this.unexpectedFailures();
      if (failures.length > 0) throw new Error(`${name} logged an unexpected failure:\n${failures.join("\n")}`);
    });
  }

  /** The words that run a program as this machine's user. */
  command(...words) {
    const variables = Object.entries(this.env).flatMap(([name, value]) =>
      value === undefined ? [] : `${name}=${value}`,
    );
    return [...this.prefix, "/usr/bin/env", "-i", ...variables, ...words];
  }

  /** The same, as the MCP client and `spawn` take it. Windows has no env(1). */
  launch(...words) {
    const [command, ...args] = IS_WINDOWS ? words : this.command(...words);
    return { command, args, env: IS_WINDOWS ? this.env : undefined };
  }

  /** Returns the child, with its `output` so far and a promise `done`. With `keep: false` the test reads stdout. */
  spawn(words, { input, keep = true } = {}) {
    const { command, args, env } = this.launch(...words);
    const child = spawn(command, args, { cwd: this.home, env });
    const [out, err] = [[], []];
    if (keep) child.stdout.on("data", (chunk) => out.push(chunk));
    child.stderr.on("data", (chunk) => err.push(chunk));
    child.stdin.on("error", () => {});
    if (input !== undefined) child.stdin.end(input);
    child.output = () => Buffer.concat(out).toString();
    child.errors = () => Buffer.concat(err).toString();
    child.waitFor = (pattern) => until(`${pattern} in the output`, () => pattern.exec(child.output()));
    this.#children.add(child);
    child.done = new Promise((resolve) =>
      child.on("close", (code, signal) => {
        this.#children.delete(child);
        const [bytes, errorBytes] = [Buffer.concat(out), Buffer.concat(err)];
        resolve({ code, signal, stdout: bytes.toString(), stderr: errorBytes.toString(), bytes, errorBytes });
      }),
    );
    return child;
  }

  start(args, options) {
    return this.spawn([process.execPath, CLI, ...args], options);
  }

  mesh(...args) {
    return this.start(args, { input: "" }).done;
  }

  /** A shell line with `mesh` on its PATH. */
  sh(line) {
    return this.spawn(["bash", "-o", "pipefail", "-c", line], { input: "" }).done;
  }

  /** The trimmed stdout of a command that must succeed. */
  async ok(...args) {
    const { code, stdout, stderr } = await this.mesh(...args);
    if (code !== 0) throw new Error(`${this.name}: mesh ${args.join(" ")} exited ${code}: ${stderr}`);
    return stdout.trim();
  }

  async json(...args) {
    return JSON.parse(await this.ok(...args, "--json"));
  }

  /** `env` is for this one start of the daemon. */
  async up({ env } = {}) {
    const usualEnv = this.env;
    this.env = { ...usualEnv, ...env };
    try {
      if (this.inProcess) this.#stopInProcess = await startInProcess(this);
      const naming = existsSync(join(this.meshHome, "trust.json")) ? [] : ["--name", this.name];
      this.id = (await (this.inProcess ? this.call("GET", "/v1/daemon") : this.json("up", ...naming))).id;
    } finally {
      this.env = usualEnv;
    }
    return this;
  }

  async down() {
    await (this.inProcess ? this.#stopInProcess?.() : this.ok("down"));
  }

  async kill() {
    if (this.inProcess) throw new Error("an in-process daemon cannot be killed");
    const { pid } = this.daemon;
    process.kill(pid, "SIGKILL");
    await untilGone(pid);
  }

  get daemon() {
    return JSON.parse(readFileSync(join(this.meshHome, "daemon.json"), "utf8"));
  }

  path(...parts) {
    return join(this.home, ...parts);
  }

  read(name) {
    return readFileSync(this.path(name), "utf8");
  }

  write(name, content, options) {
    mkdirSync(dirname(this.path(name)), { recursive: true });
    writeFileSync(this.path(name), content, options);
    return this.path(name);
  }

  /** The number that a command wrote into a file, once it has. */
  pidFrom(name) {
    return until(`a pid in ${name}`, () => Number(this.read(name)));
  }

  /** A Buffer or string body is sent as it is, anything else as JSON. */
  api(method, path, body, { headers, signal } = {}) {
    const { url, token } = this.daemon;
    const all = Object.entries({ authorization: `Bearer ${token}`, ...headers }).filter(
      ([, value]) => value !== undefined,
    );
    return new Promise((resolve, reject) => {
      const outgoing = request(url + path, { method, headers: Object.fromEntries(all), agent: false, signal });
      outgoing
        .on("error", reject)
        .on("upgrade", (response, socket) => resolve({ status: response.statusCode, socket }));
      outgoing.on("response", (response) =>
        response.toArray().then((chunks) => {
          const bytes = Buffer.concat(chunks);
          const isJson = /^application\/json/.test(response.headers["content-type"]);
          resolve({
            status: response.statusCode,
            headers: response.headers,
            bytes,
            body: isJson ? JSON.parse(bytes) : undefined,
          });
        }, reject),
      );
      outgoing.end(
        body === undefined || typeof body === "string" || Buffer.isBuffer(body) ? body : JSON.stringify(body),
      );
    });
  }

  /** The body of a call that must succeed. */
  async call(method, path, body) {
    const reply = await this.api(method, path, body);
    if (reply.status !== 200) throw new Error(`${this.name}: ${method} ${path}: ${reply.status} ${reply.bytes}`);
    return reply.body;
  }

  /** The error of a call that must fail. */
  async error(method, path, body, options) {
    const reply = await this.api(method, path, body, options);
    if (reply.status < 400) throw new Error(`${this.name}: ${method} ${path} succeeded: ${reply.bytes}`);
    return { ...reply.body.error, status: reply.status };
  }

  exec(machine, command, options) {
    return this.call("POST", `/v1/machines/${machine}/exec`, { command, ...options });
  }

  async machines() {
    return (await this.#viaCliOrRest(["ls"], "GET", "/v1/machines")).machines;
  }

  /** REST is cheaper than a CLI process, but cannot reach a daemon in another network. */
  #viaCliOrRest(args, ...request) {
    return this.prefix.length > 0 ? this.json(...args) : this.call(...request);
  }

  async names() {
    return (await this.machines()).map(({ name }) => name).sort();
  }

  /** Waits until this machine lists `name` with these fields. */
  sees(name, fields = { status: "online" }, ms = undefined) {
    const fits = (machine) =>
      machine.name === name && Object.entries(fields).every(([key, value]) => machine[key] === value);
    return until(
      `${this.name} to see ${name} as ${JSON.stringify(fields)}`,
      async () => (await this.machines()).find(fits),
      ms,
    );
  }

  async admit(other, role = "member") {
    const { code } = await this.#viaCliOrRest(["invite", "--role", role], "POST", "/v1/invites", { role });
    return other.#viaCliOrRest(["join", code], "POST", "/v1/join", { code });
  }

  /** The stacks of uncaught exceptions and internal errors in the daemon's log. */
  unexpectedFailures() {
    const log = join(this.meshHome, "logs/daemon.log");
    if (!statSync(log, { throwIfNoEntry: false })?.isFile()) return [];
    const lines = readFileSync(log, "utf8").split("\n");
    return lines.filter((line) => line.includes('"stack":'));
  }

  async #cleanUp() {
    for (const child of this.#children) child.kill("SIGKILL");
    await this.#stopInProcess?.();
    const pid = !this.inProcess && existsSync(this.meshHome) && lockHolder(this.meshHome);
    if (pid) {
      process.kill(pid, "SIGTERM");
      if (!IS_WINDOWS) process.kill(pid, "SIGCONT");
      await untilGone(pid);
    }
    // Jobs and terminals are made to outlive the daemon.
    for (const kind of ["jobs", "terminals"].map((name) => join(this.meshHome, name)).filter(existsSync)) {
      for (const folder of readdirSync(kind).map((name) => join(kind, name))) {
        const record = readNote(join(folder, "job.json")) ?? readNote(join(folder, "terminal.json"));
        for (const leader of [record?.supervisor ?? record?.host, readNote(join(folder, "process.json"))]) {
          if (isRunning(leader)) await endTree({ leader }, "SIGKILL", 0);
        }
      }
    }
  }
}

/** The stdout of a shell line that must succeed. */
export async function must(machine, line) {
  const { code, stdout, stderr } = await machine.sh(line);
  if (code !== 0) throw new Error(`${line}: ${stderr}`);
  return stdout;
}

/** Running machines that have never met. */
export async function startMachines(t, names, options) {
  const machines = await Promise.all(names.map((name) => new Machine(t, name, options).up()));
  return Object.fromEntries(machines.map((machine) => [machine.name, machine]));
}

/** A fleet whose first machine admitted the others, with every pair connected. `vps:worker` joins as a worker. */
export async function startFleet(t, entries, options) {
  const roles = entries.map((entry) => entry.split(":"));
  const fleet = await startMachines(
    t,
    roles.map(([name]) => name),
    options,
  );
  const [founder, ...rest] = Object.values(fleet);
  for (const [index, machine] of rest.entries()) await founder.admit(machine, roles[index + 1][1]);
  await allConnected(Object.values(fleet));
  return fleet;
}

export async function allConnected(machines) {
  for (const machine of machines) for (const other of machines) await machine.sees(other.name);
}

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = server.address();
  await once(server.close(), "close");
  return port;
}
