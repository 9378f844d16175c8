import { chmodSync, cpSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import t from "tap";
import { buildProgram } from "../dist/cli/program.js";
import { ERRORS } from "../dist/daemon/base/errors.js";
import { OPERATIONS } from "../dist/daemon/operations.js";
import { openApiDocument } from "../dist/daemon/rpc/openapi.js";
import { breaksOf } from "./support/contract-breaks.js";
import { commandSections, errorSections, formatContract, routeSections, toolSections } from "./support/contract.js";
import { Machine } from "./support/machine.js";
import { startBridge } from "./support/mcp.js";

const fixture = (name) => new URL(`fixtures/${name}`, import.meta.url);

t.test("a state folder of format 1 opens, whole", async (t) => {
  const box = new Machine(t, "laptop");
  cpSync(fixture("format-1"), box.meshHome, { recursive: true });
  chmodSync(box.path(".mesh/identity.key"), 0o600);
  // Its times move up to today, or its guest, job and terminal would rightly be forgotten.
  const shift = Date.now() - JSON.parse(box.read(".mesh/trust.json")).guests[0].since;
  for (const name of readdirSync(box.meshHome, { recursive: true }).filter((file) => file.endsWith(".json"))) {
    box.write(
      `.mesh/${name}`,
      box.read(`.mesh/${name}`).replace(/(?<=": )\d{13}\b/g, (time) => Number(time) + shift),
    );
  }

  t.match(await box.json("up"), {
    id: JSON.parse(box.read(".mesh/trust.json")).self,
    name: "laptop",
    warnings: { length: 0 },
  });
  const { machines, guests } = await box.json("ls");
  t.strictSame(
    machines.map(({ name, role }) => `${name} ${role}`),
    ["laptop member", "pat temporary", "tower member", "vps worker"],
  );
  t.match(machines[2], { allowedHere: { length: 2 }, hostname: "example" });
  t.match(guests, [{ name: "pat" }]);
  t.equal((await box.json("code", "ls")).codes.length, 4);
  t.match((await box.json("relay", "status")).serving, { url: "http://127.0.0.1:18782/", problem: null });
  t.ok(
    (await box.json("audit")).entries.some(({ action, detail }) => action === "remove" && detail.subject === "gone"),
  );

  const [job] = (await box.json("job", "ls", "local")).jobs;
  t.match(job, { name: "old", status: "exited", exitCode: 3 });
  t.equal(await box.ok("job", "logs", "local", job.jobId), "logged");
  const [{ id }] = (await box.call("GET", "/v1/machines/local/terminals")).sessions;
  t.match(await box.call("GET", `/v1/machines/local/terminals/${id}/output`), { output: "shown\n", exitCode: 4 });
});

t.test("routes, tools, commands and errors only grow", async (t) => {
  const { client } = await startBridge(t, new Machine(t, "box"));
  const current = {
    ...errorSections(ERRORS),
    ...routeSections(openApiDocument(OPERATIONS)),
    ...toolSections((await client.listTools()).tools),
    ...commandSections(await buildProgram()),
  };
  const promised = JSON.parse(readFileSync(fixture("contract.json"), "utf8"));
  const broken = breaksOf(promised, current);
  t.strictSame(broken, []);

  if (process.env.MESH_UPDATE_CONTRACT && broken.length === 0)
    writeFileSync(fixture("contract.json"), formatContract(current));
  else t.strictSame(current, promised, "additions are recorded; see fixtures/README.md");
});
