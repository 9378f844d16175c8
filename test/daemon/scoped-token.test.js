// A scoped token confines a client to some machines. The daemon enforces it, so these calls bypass every front end.
import { once } from "node:events";
import { createServer } from "node:net";
import t from "tap";
import { DaemonClient } from "../../dist/daemon/client/client.js";
import { OPERATIONS } from "../../dist/daemon/operations.js";
import { clientRoute, isMachineOperation } from "../../dist/daemon/rpc/operation.js";
import { scopedToken } from "../../dist/daemon/rpc/token.js";
import { startFleet } from "../support/machine.js";

const { laptop, atlas, vault } = await startFleet(t, ["laptop", "atlas", "vault"], { inProcess: true });
const SCOPE = { machines: ["atlas"] };
const client = new DaemonClient(laptop.meshHome, SCOPE);
const bearing = (token) => ({ headers: { authorization: `Bearer ${token}` } });

const server = createServer((socket) => socket.on("error", () => {}).pipe(socket)).listen(0, "127.0.0.1");
await once(server, "listening");
t.teardown(() => server.close());
const { port } = server.address();

/** "allowed", or the code of the refusal. */
async function outcomeOf({ route, stream }, input, options) {
  try {
    const reply = await (stream ? client.stream(route, input, options) : client.fetch(route, input, options));
    reply.on("error", () => {}).destroy();
    return "allowed";
  } catch (error) {
    return error.code;
  }
}

const transfer = (sourceMachine, destMachine) => ({ sourceMachine, sourcePaths: ["a"], destMachine, destPath: "b" });

/** For each of the owner's operations that names machines, its inputs that name `machine`. */
const INPUTS = {
  "GET /v1/machines/:machine": (machine) => [{ machine }],
  "GET /v1/machines/:machine/status": (machine) => [{ machine }],
  "GET /v1/machines/:machine/connection": (machine) => [{ machine }],
  "GET /v1/machines/:machine/waiting": (machine) => [{ machine }],
  "GET /v1/selection": (machine) => [{ machines: machine }, { machines: `@all,${machine}` }],
  "POST /v1/machines/:machine/exec": (machine) => [{ machine, command: "true" }],
  "POST /v1/transfers": (machine) => [transfer(machine, "atlas"), transfer("atlas", machine)],
  "POST /v1/transfers/run": (machine) => [transfer(machine, "atlas"), transfer("atlas", machine)],
  "POST /v1/transfers/watch": (machine) => [
    { ...transfer(machine, "atlas"), sync: {} },
    { ...transfer("atlas", machine), sync: {} },
  ],
  "POST /v1/forwards": (machine) => [{ machine, port, localPort: 0 }],
  "GET /v1/forwards/stream": (machine) => [{ machine, port, localPort: 0 }],
  "GET /v1/forwards/pipe": (machine) => [{ machine, port }],
};

/** These name no machine, and show or change only what is in the scope. */
const FILTERED = [
  "GET /v1/machines",
  "GET /v1/sessions",
  "GET /v1/forwards",
  "DELETE /v1/forwards/:forward",
  "GET /v1/transfers",
  "GET /v1/transfers/:transfer",
  "DELETE /v1/transfers/:transfer",
];

/** The fields that the owner's remaining operations require. */
const REQUIRED = { machine: "atlas", name: "renamed", code: "code", url: "http://127.0.0.1:1" };

const OUTSIDE = ["vault", "VAULT", vault.id, vault.id.slice(0, 10), "local", "laptop", "nobody"];
const ownerOperations = OPERATIONS.filter(({ needs }) => needs === "owner");

t.test("every operation of a machine is passed on only inside the scope", async (t) => {
  const ids = {
    terminal: `${atlas.id.slice(0, 12)}-0000000000`,
    job: "job-000000000000",
    session: "s",
    connection: "c",
  };
  for (const operation of OPERATIONS.filter(isMachineOperation)) {
    const input = Object.fromEntries(Object.entries(ids).filter(([name]) => operation.route.includes(`:${name}`)));
    const outcomes = await Promise.all(OUTSIDE.map((machine) => outcomeOf(operation, input, { machine })));
    t.strictSame(new Set(outcomes), new Set(["not_permitted"]), clientRoute(operation));
    t.not(await outcomeOf(operation, input, { machine: "atlas" }), "not_permitted");
  }
  const { entries } = await vault.call("GET", "/v1/audit");
  t.strictSame(
    entries.filter(({ action }) => /^(exec|terminal|job|file|transfer|forward|screen|agent)/.test(action)),
    [],
    "nothing reached the machine outside",
  );
});

t.test("an owner's operation that names machines may name only those in the scope", async (t) => {
  t.strictSame(
    ownerOperations
      .filter(({ machines }) => machines)
      .map(({ route }) => route)
      .sort(),
    [...Object.keys(INPUTS), ...FILTERED].sort(),
    "this file knows each operation that a scoped token may call",
  );
  for (const operation of ownerOperations.filter(({ route }) => route in INPUTS)) {
    const outcomes = async (machines) =>
      new Set(await Promise.all(machines.flatMap(INPUTS[operation.route]).map((input) => outcomeOf(operation, input))));
    t.strictSame(await outcomes(OUTSIDE), new Set(["not_permitted"]), operation.route);
    t.strictSame(await outcomes(["atlas", atlas.id]), new Set(["allowed"]));
  }
  const reverse = { machine: "atlas", port: 0, localPort: port, reverse: true };
  for (const operation of [{ route: "POST /v1/forwards" }, { route: "GET /v1/forwards/stream", stream: true }]) {
    t.equal(await outcomeOf(operation, reverse), "not_permitted", "a reverse forward reaches into this machine");
  }
});

t.test("the owner's other operations are refused", async (t) => {
  for (const operation of ownerOperations.filter(({ machines }) => !machines)) {
    const input = Object.fromEntries(Object.entries(REQUIRED).filter(([name]) => name in operation.input.shape));
    const expected = operation.route === "GET /v1/health" ? "allowed" : "not_permitted";
    t.equal(await outcomeOf(operation, input), expected, operation.route);
  }
});

t.test("lists hold only what is in the scope, and the rest cannot be reached by its id", async (t) => {
  const made = {};
  for (const machine of ["atlas", "vault", "local"]) {
    made[machine] = {
      terminal: (await laptop.call("POST", `/v1/machines/${machine}/terminals`, { command: "cat" })).id,
      forward: (await laptop.call("POST", "/v1/forwards", { machine, port, localPort: 0 })).id,
      transfer: (await laptop.call("POST", "/v1/transfers", transfer("atlas", machine))).transferId,
    };
  }

  const { machines } = await client.call("GET /v1/machines", {});
  t.strictSame(
    machines.map(({ name }) => name),
    ["atlas"],
  );
  const lists = JSON.stringify([
    await client.call("GET /v1/sessions", { all: true }),
    await client.call("GET /v1/forwards", {}),
    await client.call("GET /v1/transfers", {}),
  ]);
  const allIds = Object.values(made).flatMap(Object.values);
  t.strictSame(
    allIds.filter((id) => lists.includes(`"${id}"`)),
    Object.values(made.atlas),
  );

  for (const [route, field] of [
    ["GET /v1/transfers/:transfer", "transfer"],
    ["DELETE /v1/transfers/:transfer", "transfer"],
    ["DELETE /v1/forwards/:forward", "forward"],
  ]) {
    for (const id of [made.vault[field], made.local[field], "absent"]) {
      t.equal(await outcomeOf({ route }, { [field]: id }), "not_permitted", route);
    }
    t.equal(await outcomeOf({ route }, { [field]: made.atlas[field] }), "allowed");
  }
  const { forwards } = await laptop.call("GET", "/v1/forwards");
  t.equal(forwards.find(({ id }) => id === made.vault.forward).status, "open");
});

t.test("a token that was changed is refused", async (t) => {
  const token = scopedToken(laptop.daemon.token, SCOPE);
  const [claims, signature] = token.split(".");
  const claimsOf = (scope) => Buffer.from(JSON.stringify(scope)).toString("base64url");
  t.equal((await laptop.api("GET", "/v1/machines", undefined, bearing(token))).status, 200);
  for (const [what, changed] of Object.entries({
    "more machines": `${claimsOf({ machines: ["atlas", "vault"] })}.${signature}`,
    "no scope": `${claimsOf({})}.${signature}`,
    "no signature": claims,
    "an empty signature": `${claims}.`,
    "the signature alone": signature,
    "a further part": `${token}.${claimsOf({})}`,
    "signed with the scoped token": scopedToken(token, {}),
    "signed by another daemon": scopedToken(atlas.daemon.token, SCOPE),
  })) {
    t.equal((await laptop.error("GET", "/v1/machines", undefined, bearing(changed))).code, "unauthorized", what);
  }
});

t.test("a scope of no known machine allows none", async (t) => {
  for (const machines of [[], ["nobody"]]) {
    const confined = new DaemonClient(laptop.meshHome, { machines });
    t.strictSame((await confined.call("GET /v1/machines", {})).machines, []);
    const refusal = await confined.call("GET /v1/jobs", {}, { machine: "nobody" }).catch((error) => error);
    t.equal(refusal.code, "not_permitted");
  }
});

t.test("a client keeps its scope through a restart of the daemon, and the old token ends", async (t) => {
  const earlier = scopedToken(laptop.daemon.token, SCOPE);
  await laptop.down();
  await laptop.up();
  await laptop.sees("atlas");
  const exec = { route: "POST /v1/machines/:machine/exec" };
  t.equal(await outcomeOf(exec, { machine: "atlas", command: "true" }), "allowed");
  t.equal(await outcomeOf(exec, { machine: "vault", command: "true" }), "not_permitted");
  t.equal((await laptop.error("GET", "/v1/machines", undefined, bearing(earlier))).code, "unauthorized");
});
