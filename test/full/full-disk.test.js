import { existsSync, readdirSync, readFileSync, rmdirSync, rmSync, writeFileSync } from "node:fs";
import t from "tap";
import { CAPABILITIES } from "../../dist/daemon/base/capabilities.js";
import { smallDisk } from "../support/disk.js";
import { exactly } from "../support/exactly.js";
import { Machine, startFleet } from "../support/machine.js";
import { needsRoot } from "../support/needs.js";
import { stateOf } from "../support/rogue.js";
import { until } from "../support/wait.js";

const withMounts = needsRoot("unshare", "nsenter", "mount");

t.test("a full disk under the state folder harms only what must be stored there", withMounts, async (t) => {
  const { laptop, thief } = await startFleet(t, ["laptop", "thief"]);
  const atlas = new Machine(t, "atlas");
  const disk = await smallDisk(t, atlas.meshHome, "1m");
  Object.assign(atlas, { prefix: disk.prefix, meshHome: disk.outside });
  // Before the disk goes, as the machine's own cleaning up can no longer see it then.
  t.teardown(() => atlas.mesh("down"));
  await laptop.admit(await atlas.up());
  await thief.sees("atlas");
  const api = "/v1/machines/atlas";
  const isWell = async () => (await laptop.exec("atlas", "echo fine")).stdout === "fine\n";
  disk.fill();

  await t.test("work that stores nothing goes on", async (t) => {
    // Long enough to overflow the audit trail's last block.
    t.equal((await laptop.exec("atlas", `echo fine # ${"x".repeat(4000)}`)).stdout, "fine\n");
    await laptop.call("POST", `${api}/files/write`, { path: "written", content: "a" });
    laptop.write("copied", Buffer.alloc(3_000_000, "b"));
    await laptop.ok("mv", "copied", "atlas:");
    t.strictSame([atlas.read("written"), atlas.read("copied").length], ["a", 3_000_000]);
    t.match((await atlas.call("GET", "/v1/daemon")).warnings, [/audit trail .* is not being written/]);
  });

  await t.test("what must be stored is refused, and changes nothing", async (t) => {
    const before = stateOf(atlas);
    for (const [machine, ...request] of [
      [laptop, "POST", `${api}/jobs`, { command: "touch ran" }],
      [laptop, "POST", `${api}/terminals`, { command: "touch ran" }],
      [atlas, "POST", "/v1/invites", {}],
      [atlas, "POST", "/v1/codes", {}],
      [atlas, "POST", "/v1/leave", {}],
      [atlas, "PATCH", "/v1/access/laptop", { capabilities: CAPABILITIES }],
      [atlas, "PATCH", "/v1/machines/local", { name: "other" }],
    ]) {
      t.match(
        await machine.error(...request),
        { code: exactly("persist_failed"), message: /no space left/ },
        request[1],
      );
    }
    t.strictSame(stateOf(atlas), before);
    t.notOk(existsSync(atlas.path("ran")));
    t.ok(await isWell());
  });

  await t.test("the daemon can still be restarted", async (t) => {
    await atlas.ok("down");
    disk.fill();
    const { id } = atlas;
    t.equal((await atlas.up()).id, id);
    disk.fill();
    t.ok(await until("atlas to be back", isWell));
  });

  await t.test("a removal holds at once, is not acknowledged, and is stored when there is room", async (t) => {
    await until("the thief to be back", () => thief.exec("atlas", "true"));
    const isStored = () => stateOf(atlas).records.some(({ body }) => JSON.parse(body).kind === "remove");
    t.match(await laptop.call("DELETE", "/v1/machines/thief"), { notYetTold: [{ name: "atlas" }] });
    const { machines, warnings } = await atlas.call("GET", "/v1/machines");
    t.strictSame(
      machines.map(({ name }) => name),
      ["atlas", "laptop"],
    );
    t.match(warnings.join(), /in force, but not stored/);
    t.notOk(isStored());
    for (const [refusal, ...request] of [
      ["capability_denied", "PATCH", "/v1/access/laptop", { capabilities: ["jobs"] }],
      ["blocked", "PATCH", "/v1/access/laptop", { blocked: true }],
      ["removed", "DELETE", "/v1/machines/laptop"],
    ]) {
      const error = await atlas.error(...request);
      t.equal(error.code, "persist_failed");
      t.match(error.message, /in force, but not stored.*no space left/);
      const tryCommand = () => laptop.error("POST", `${api}/exec`, { command: "true" });
      t.ok(await until(refusal, async () => (await tryCommand()).code === refusal), "so does the owner's own change");
    }
    rmSync(`${disk.outside}/filler`);
    await until("the removal to be stored", isStored);
    t.notMatch((await atlas.call("GET", "/v1/daemon")).warnings.join(), /not stored/);
  });
});

t.test("a write to a full or read-only disk says so, and leaves the old file", withMounts, async (t) => {
  const box = new Machine(t, "box");
  const disk = await smallDisk(t, box.path("small"), "256k");
  box.prefix = disk.prefix;
  await box.up();
  writeFileSync(`${disk.outside}/file`, "old");
  const [files, large] = ["/v1/machines/local/files", "x".repeat(1_000_000)];
  const expectRefusal = async (error) => {
    for (const request of [
      ["PUT", `${files}/content?path=small/file`, large],
      ["POST", `${files}/write`, { path: "small/file", content: large }],
      ["POST", `${files}/write`, { path: "small/new", content: large }],
      ["POST", `${files}/write`, { path: "small/a/new", content: large, createParents: true }],
      ["POST", `${files}/edit`, { path: "small/file", oldText: "old", newText: large }],
    ]) {
      t.match(await box.error(...request), error, request[1]);
    }
    if (existsSync(`${disk.outside}/a`)) rmdirSync(`${disk.outside}/a`);
    t.strictSame([readdirSync(disk.outside), readFileSync(`${disk.outside}/file`, "utf8")], [["file"], "old"]);
  };
  await expectRefusal({ code: exactly("disk_full"), message: /small\/.* could not be written/ });
  disk.makeReadOnly();
  await expectRefusal({ code: exactly("permission_denied"), message: /read-only file system/ });
  t.strictSame(readdirSync(box.path(".mesh/drafts")), []);

  const unwritable = new Machine(t, "other", { prefix: disk.prefix, env: { MESH_HOME: box.path("small") } });
  t.match(await unwritable.mesh("up"), { code: 1, stderr: /Could not write the lock.*read-only/ });
});
