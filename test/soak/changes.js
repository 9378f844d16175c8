/**
 * The changes that a crash interrupts. Each prepares itself and gives the `parties` that may be killed, `run`, which
 * never throws, and `check`. That takes what `run` saw, throws if a promise was broken, finishes the change as a person
 * would, and returns whether it had been acknowledged.
 */
import assert from "node:assert/strict";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { stateOf } from "../support/rogue.js";
import { bytesFor } from "../support/seed.js";
import { until } from "../support/wait.js";

export const CHANGES = { join, removal, write, move, "job start": jobStart };

/** The body of a success, or undefined. The only failures allowed are those that say that contact was lost. */
function acknowledged(reply) {
  if (reply.status === 200) return reply.body;
  assert.match(reply.body.error.code, /^(link_lost|machine_offline)$/, JSON.stringify(reply.body));
  return undefined;
}

/** A daemon that dies under its own client gives no reply at all. */
async function attempt(machine, ...request) {
  try {
    return await machine.api(...request);
  } catch {
    return { body: { error: { code: "link_lost" } } };
  }
}

const lists = async (machine, id) => (await machine.machines()).some((other) => other.id === id);

function stored(machine, kind, subject) {
  const records = stateOf(machine).records.map(({ body }) => JSON.parse(body));
  return records.filter((record) => record.kind === kind && record.subject === subject).length;
}

/** It leaves pat in the fleet, for the removal that comes next. */
async function join({ laptop, atlas, pat }) {
  if (stateOf(pat).fleet !== pat.id) pat.id = (await pat.call("POST", "/v1/leave", {})).id;
  const { code } = await laptop.call("POST", "/v1/invites", {});
  const run = () => attempt(pat, "POST", "/v1/join", { code });
  async function check(reply) {
    const isAcknowledged = acknowledged(reply) !== undefined;
    if (!isAcknowledged) {
      const again = await run();
      assert.ok(again.status === 200 || again.body.error.code === "already_in_fleet", JSON.stringify(again.body));
    }
    assert.ok((await lists(laptop, pat.id)) && (await lists(pat, laptop.id)), "both ends have the join");
    assert.equal(stored(laptop, "admit", pat.id), 1, "one invite admits once");
    await laptop.sees("pat", { id: pat.id, status: "online" });
    await until("atlas to hear of the join", () => lists(atlas, pat.id));
    return isAcknowledged;
  }
  return { parties: [laptop, pat], run, check };
}

async function removal({ laptop, atlas, pat, removed }) {
  const remove = () => attempt(laptop, "DELETE", `/v1/machines/${pat.id}`);
  // Read at once, before the two can mend a loss by telling each other again.
  const run = async () => ({
    reply: await remove(),
    held: [laptop, atlas].map((one) => stored(one, "remove", pat.id)),
  });
  async function check({ reply, held }) {
    const answer = acknowledged(reply);
    if (answer) assert.equal(held[0], 1, "the remover has stored it");
    if (answer?.notYetTold.length === 0) assert.equal(held[1], 1, "a machine that was told has stored it");
    if (!answer && (await lists(laptop, pat.id))) assert.ok(acknowledged(await remove()));
    await until("atlas to hear of the removal", async () => !(await lists(atlas, pat.id)));
    assert.equal(stored(laptop, "remove", pat.id), 1);
    removed.push(pat.id);
    return answer !== undefined;
  }
  return { parties: [laptop, atlas], run, check };
}

/** Three files at once, one for each way to write, each taken through several versions. */
async function write({ laptop, atlas }, name) {
  const VERSIONS = 4;
  const files = "/v1/machines/atlas/files";
  const ways = {
    put: (path, content) => ["PUT", `${files}/content?path=${encodeURIComponent(path)}`, content],
    write: (path, content) => ["POST", `${files}/write`, { path, content }],
    edit: (path, _, n) => ["POST", `${files}/edit`, { path, oldText: `version ${n - 1}`, newText: `version ${n}` }],
  };
  const contentOf = (way, n) => `version ${n}\n${bytesFor(`${name} ${way === "edit" || n}`, 40_000).toString("hex")}`;
  for (const way of Object.keys(ways)) atlas.write(`${name}/${way}`, contentOf(way, 0));

  async function writeUntilFailure([way, request]) {
    for (let n = 1; ; n++) {
      const reply = await attempt(laptop, ...request(`${name}/${way}`, contentOf(way, n), n));
      if (reply.status !== 200 || n === VERSIONS) return { way, n, reply };
    }
  }
  async function check(lastTries) {
    await until("the drafts to go", () => readdirSync(atlas.path(name)).length === lastTries.length);
    for (const { way, n, reply } of lastTries) {
      const [found, allowed] = [atlas.read(`${name}/${way}`), acknowledged(reply) ? [n] : [n - 1, n]];
      assert.ok(
        allowed.some((version) => found === contentOf(way, version)),
        `${way} should be the whole of version ${allowed.join(" or ")}: ${found.length} bytes, ${found.slice(0, 9)}`,
      );
    }
    return lastTries.every(({ reply }) => reply.status === 200);
  }
  return { parties: [laptop, atlas], run: () => Promise.all(Object.entries(ways).map(writeUntilFailure)), check };
}

async function move({ laptop, atlas }, name, roll) {
  const [from, to] = roll.pick([
    [laptop, atlas],
    [atlas, laptop],
  ]);
  const sizes = [...Array.from({ length: 24 }, () => roll.below(5000)), 3_000_000];
  const files = sizes.map((size, index) => [`${name}/tree/${index % 3}/${index}`, bytesFor(`${name} ${index}`, size)]);
  for (const [path, bytes] of files) from.write(path, bytes);
  mkdirSync(to.path(name));
  const request = { sourceMachine: from.name, sourcePaths: [`${name}/tree`], destMachine: to.name, destPath: name };

  async function run() {
    const reply = await attempt(laptop, "POST", "/v1/transfers/run", { ...request, move: true });
    return reply.status === 200 ? JSON.parse(String(reply.bytes).trim().split("\n").at(-1)) : reply.body;
  }
  const holds = (machine, [path, bytes]) => {
    if (!existsSync(machine.path(path))) return false;
    assert.ok(readFileSync(machine.path(path)).equals(bytes), `${path} is torn on ${machine.name}`);
    return true;
  };
  async function check({ status }) {
    // The source is looked at first, as it is deleted last.
    for (const file of files) assert.ok(holds(from, file) | holds(to, file), `${file[0]} is lost`);
    if (status !== "done" && existsSync(from.path(name, "tree"))) {
      const again = await run();
      assert.equal(again.status, "done", JSON.stringify(again));
    }
    assert.deepEqual(readdirSync(from.path(name)), [], "the source has gone");
    for (const file of files) assert.ok(holds(to, file), `${file[0]} has not arrived`);
    const strays = readdirSync(to.path(name), { recursive: true }).filter((path) => path.includes(".mesh-"));
    assert.deepEqual(strays, [], "nothing unfinished is left");
    rmSync(to.path(name), { recursive: true });
    return status === "done";
  }
  return { parties: [laptop, atlas], run, check };
}

/** Two jobs, whose starts are repeated, and a plain command, which must never be. */
async function jobStart({ laptop, atlas }, name) {
  mkdirSync(atlas.path(name));
  const start = (file) => [
    "POST",
    "/v1/machines/atlas/jobs",
    { command: `echo ran >>${file}; echo said; exit 7`, cwd: name, idempotencyKey: `${name} ${file}` },
  ];
  const plain = ["POST", "/v1/machines/atlas/exec", { command: "echo ran >>plain", cwd: name }];
  const run = () => Promise.all([plain, start("a"), start("b")].map((request) => attempt(laptop, ...request)));
  async function check([command, ...replies]) {
    for (const [index, file] of ["a", "b"].entries()) {
      const jobId = acknowledged(replies[index])?.jobId;
      if (jobId) await laptop.call("GET", `/v1/machines/atlas/jobs/${jobId}`);
      const again = await laptop.call(...start(file));
      assert.equal(again.jobId, jobId ?? again.jobId);
      const job = `/v1/machines/atlas/jobs/${again.jobId}`;
      assert.equal((await laptop.call("GET", `${job}?waitSec=20`)).exitCode, 7);
      assert.equal((await laptop.call("GET", `${job}/logs`)).content, "said\n");
      assert.equal(atlas.read(`${name}/${file}`), "ran\n", "a job runs once");
    }
    const runs = existsSync(atlas.path(name, "plain")) ? atlas.read(`${name}/plain`) : "";
    assert.match(runs, acknowledged(command)?.status === "exited" ? /^ran\n$/ : /^(ran\n)?$/);
    return replies.every(({ status }) => status === 200);
  }
  return { parties: [laptop, atlas], run, check };
}
