import t from "tap";
import { OPERATIONS } from "../../dist/daemon/operations.js";
import { clientRoute } from "../../dist/daemon/rpc/operation.js";
import { exactly } from "../support/exactly.js";
import { IN_PROCESS } from "../support/in-process.js";
import { startFleet } from "../support/machine.js";

const { laptop } = await startFleet(t, ["laptop", "atlas"], IN_PROCESS);
const UPGRADE = { connection: "upgrade", upgrade: "mesh-stream" };

const requests = [
  ...OPERATIONS.flatMap((operation) => clientRoute(operation)?.replace(":machine", "atlas") ?? []),
  "GET /nowhere",
].map((key) => key.replace(/:\w+/g, "x").split(" "));

t.test("every route checks the token, the Host and the Origin, on upgrades too", async (t) => {
  const attempts = [
    [{ authorization: undefined }, 401],
    [{ authorization: `Bearer ${"x".repeat(43)}` }, 401],
    [{ host: "127.0.0.1.example.com" }, 403],
    [{ origin: "http://127.0.0.1" }, 403],
    [{ origin: "null" }, 403],
  ];
  for (const [method, path] of requests) {
    const expected = attempts.flatMap(([, status]) =>
      Array(2).fill(path === "/v1/health" && status === 401 ? 200 : status),
    );
    const seen = [];
    for (const [headers] of attempts) {
      for (const extra of [{}, UPGRADE])
        seen.push((await laptop.api(method, path, undefined, { headers: { ...headers, ...extra } })).status);
    }
    t.strictSame(seen, expected, `${method} ${path}`);
  }
});

t.test("input is strict, and every failure has one shape", async (t) => {
  const exec = "/v1/machines/atlas/exec";
  for (const [method, path, body, status, code, message] of [
    ["POST", exec, { command: "true", timeout: 5 }, 400, "invalid_argument", /timeout/],
    ["POST", exec, { command: "true", timeoutSec: "5" }, 400, "invalid_argument", /timeoutSec/],
    ["POST", exec, { command: "a\0b" }, 400, "invalid_argument", /NUL/],
    ["POST", exec, { command: "true", env: { "A=B": "" } }, 400, "invalid_argument", /variable's name/],
    ["POST", exec, undefined, 400, "invalid_argument", /command/],
    ["POST", exec, "{not json", 400, "invalid_argument", /not valid JSON/],
    ["POST", exec, { command: "true", cwd: "/etc/passwd" }, 400, "cwd_not_found", /not a folder/],
    ["POST", exec, { command: "true", elevated: true }, 403, "capability_denied", /elevated/],
    ["POST", "/v1/machines/nobody/exec", { command: "true" }, 404, "machine_unknown", /nobody/],
    ["GET", "/v1/machines?verbose=1", undefined, 400, "invalid_argument", /verbose/],
    ["GET", "/v1/machines/%ZZ", undefined, 400, "invalid_argument", /url/i],
    ["GET", "/v1/machines/atlas/exec/stream", undefined, 426, "upgrade_required", /stream/],
    ["GET", "/v1/nothing", undefined, 404, "not_found", /nothing/],
  ]) {
    t.match(
      await laptop.error(method, path, body),
      { status, code: exactly(code), message, suggestion: /\w/ },
      `${code}: ${message}`,
    );
  }
});

t.test("a path asked with the wrong method names the right ones", async (t) => {
  for (const [method, path, suggestion] of [
    ["GET", "/v1/machines/atlas/exec", "That path takes POST."],
    ["PUT", "/v1/machines/atlas/jobs?a=1", "That path takes GET or POST."],
    ["GET", "/v1/daemon/stop", "That path takes POST."],
    ["GET", "/v1/machines/atlas/daemon/stop", "GET /v1/openapi.json lists every route."],
  ]) {
    t.has(await laptop.error(method, path), { status: 404, code: "not_found", suggestion }, `${method} ${path}`);
  }
  const missing = await laptop.error("DELETE", "/v1/forwards/fwd-00000000");
  t.match(
    missing,
    { code: exactly("not_found"), suggestion: /mesh forward ls/ },
    "the right method keeps its own advice",
  );
});

t.test("what manages a machine cannot be reached through the mesh", async (t) => {
  for (const { route: key } of OPERATIONS.filter(({ needs }) => needs === "owner")) {
    const [method, path] = key.replace(/:\w+/g, "x").split(" ");
    t.match(await laptop.error(method, path.replace("/v1", "/v1/machines/atlas")), { code: exactly("not_found") }, key);
  }
});

t.test("OpenAPI describes every route", async (t) => {
  const { openapi, paths } = await laptop.call("GET", "/v1/openapi.json");
  t.equal(openapi, "3.1.0");
  t.equal(Object.values(paths).flatMap(Object.keys).length, requests.length - 1);
  const { schema } = paths["/v1/machines/{machine}/exec"].post.requestBody.content["application/json"];
  t.match(schema, {
    required: ["command"],
    additionalProperties: false,
    properties: { timeoutSec: { type: "number" } },
  });
});

t.test("replies fit their schemas", async (t) => {
  for (const path of [
    "/v1/machines",
    "/v1/daemon",
    "/v1/codes",
    "/v1/audit",
    "/v1/relay",
    "/v1/doctor",
    "/v1/sessions",
  ]) {
    const reply = await laptop.call("GET", path);
    t.strictSame(OPERATIONS.find(({ route }) => route === `GET ${path}`).output.parse(reply), reply, path);
  }
});
