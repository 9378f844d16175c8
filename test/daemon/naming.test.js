import t from "tap";
import { decodeCode } from "../../dist/certs/codes.js";
import { Identity } from "../../dist/certs/identity.js";
import { signRecord } from "../../dist/certs/records.js";
import { proveSuccession } from "../../dist/certs/succession.js";
import { IN_PROCESS } from "../support/in-process.js";
import { Machine } from "../support/machine.js";
import { identityOf, PROTOCOL, startMemoryRogue } from "../support/rogue.js";
import { until } from "../support/wait.js";

const a = await new Machine(t, "a", IN_PROCESS).up();

/** A hand-driven machine that has joined under the name it wanted, or the one that it was given. */
async function join(name, role, formerKey) {
  const peer = await startMemoryRogue(t);
  peer.network.on("link", (link) => link.on("stream", (stream) => stream.destroy()));
  const secret = decodeCode((await a.call("POST", "/v1/invites", { role })).code).secret.toString("hex");
  await peer.call(a, "POST", "/peer/join", { protocol: PROTOCOL, secret, name, formerKey });
  peer.name = (await a.machines()).find(({ id }) => id === peer.id).name;
  peer.report = (hostname) => {
    const profile = { hostname, platform: "linux", arch: "x64", version: "0.3.0", gpus: [] };
    const hello = { protocol: PROTOCOL, instance: hostname, profile };
    // A hello is turned down while the daemon's own is on its way.
    return until("a hello", async () => (await peer.call(a, "POST", "/peer/hello", hello)).body.hello);
  };
  return peer;
}

/** The id that a word stands for, or the error's code. */
async function meaningOf(word) {
  const { body } = await a.api("DELETE", `/v1/machines/${word}?dryRun=true`);
  return body.error?.code ?? body.removed[0].id;
}

const b = await join("b", "member");
const worker = await join("w", "worker");

t.test("a worker's hostname does not take what meant another machine", async (t) => {
  await b.report("buildbox.example.com");
  await worker.report("b");
  t.equal(await meaningOf("b"), b.id);
  await a.call("PATCH", "/v1/machines/b", { name: "c" });
  t.equal(await meaningOf("b"), "machine_unknown", "after a rename");
  await a.call("DELETE", "/v1/machines/c");
  await a.down();
  await a.up();
  for (const word of ["b", "C", "buildbox", "buildbox.example.com", b.id.slice(0, 4), b.id.slice(0, 12)]) {
    await worker.report(word);
    t.equal((await a.sees("w", {})).hostname, word);
    t.equal(await meaningOf(word), "machine_unknown", word);
  }
  await worker.report("own.example.com");
  t.equal(await meaningOf("own"), worker.id, "a hostname of its own still works");
});

t.test("nor does the name that it asks for", async (t) => {
  for (const name of ["c", "buildbox", "own", worker.id.slice(0, 12)])
    t.equal((await join(name, "worker")).name, `${name}-2`);
  const proofForAnother = proveSuccession(b.identity, worker.id);
  t.equal((await join("c", "worker", proofForAnother)).name, "c-3");
  t.equal((await join("c", "member")).name, "c", "a member may reuse a name");
  t.equal((await a.error("PATCH", "/v1/machines/c", { name: worker.id.slice(0, 6) })).code, "name_taken");
});

t.test("a worker that joins again has its own name back, with a code as mail delivers it", async (t) => {
  const vps = await new Machine(t, "vps", IN_PROCESS).up();
  const invite = async () => (await a.call("POST", "/v1/invites", { role: "worker" })).code;
  await vps.ok("join", "my", "mesh", "invite:", await invite(), "--", "Bob");
  await vps.sees("a");
  await vps.call("POST", "/v1/leave", {});
  const input = `${"Received: by mail\n".repeat(400)}\n> ${await invite()}\n\n-- \nBob\n${"Legal words. ".repeat(400)}`;
  t.match(await vps.start(["join", "-"], { input }).done, { code: 0, stderr: /as the worker vps\./ });
});

t.test("nor does a name that another member admitted it under", async (t) => {
  const admitted = async (name) => {
    const { id } = Identity.generate();
    const content = { fleet: a.id, subject: id, seq: 1000, kind: "admit", name, role: "worker" };
    await worker.call(a, "POST", "/peer/sync", { records: [signRecord(identityOf(a), content).signed] });
    return id;
  };
  await admitted(worker.id.slice(0, 12));
  t.equal(await meaningOf(worker.id.slice(0, 12)), "machine_ambiguous");

  const second = await admitted("c");
  await a.call("DELETE", "/v1/machines/c");
  t.equal(await meaningOf("c"), "machine_unknown", "the loser of a clash does not inherit the name");
  t.equal(await meaningOf(`c-${second.slice(0, 6)}`), second);
});
