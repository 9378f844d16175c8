// A rogue plays the other release.
import t from "tap";
import { decodeCode } from "../../dist/certs/codes.js";
import { MeshError } from "../../dist/daemon/base/errors.js";
import { messageFrame } from "../../dist/daemon/base/frames.js";
import { requireFeatures } from "../../dist/daemon/rpc/compatibility.js";
import { exactly } from "../support/exactly.js";
import { IN_PROCESS } from "../support/in-process.js";
import { Machine } from "../support/machine.js";
import { answerAsDaemon, json, PROTOCOL, startMemoryRogue, SWITCH } from "../support/rogue.js";
import { until } from "../support/wait.js";

const laptop = await new Machine(t, "laptop", IN_PROCESS).up();
const atlas = answerAsDaemon(await startMemoryRogue(t), "atlas");
const { secret } = decodeCode((await laptop.call("POST", "/v1/invites", {})).code);
await atlas.call(laptop, "POST", "/peer/join", { protocol: PROTOCOL, secret: secret.toString("hex"), name: "atlas" });

/** Connects anew as this release, and gives the reply to its hello. */
async function connectAs(version, protocol, extra, features) {
  const profile = { hostname: "atlas", platform: "linux", arch: "x64", version, features, ...extra };
  atlas.hello = { protocol, instance: version, profile, ...extra };
  for (const link of atlas.links) link.close(new MeshError("daemon_stopping", "Upgrading."));
  const link = await atlas.dial(laptop);
  link.trust();
  return (await atlas.ask(link, "POST", "/peer/hello", atlas.hello)).body;
}

t.test("a newer release works, whatever it has added", async (t) => {
  const extra = { fromTheFuture: [1] };
  t.notOk((await connectAs("99.0.0", { oldest: 1, newest: 99 }, extra)).error);
  await laptop.sees("atlas", { status: "online", version: "99.0.0" });

  const frames = [messageFrame(200, extra), messageFrame(21, { status: "exited", exitCode: 3, ...extra })];
  atlas.lie = (stream) => stream.end(Buffer.concat([Buffer.from(SWITCH), ...frames]));
  t.match(await laptop.exec("atlas", "true"), { status: "exited", exitCode: 3 }, "frames and fields");
  const error = { code: "new_refusal", message: "Not today.", suggestion: "Try tomorrow." };
  atlas.lie = (stream) => stream.end(json({ error }, 404));
  t.strictSame(await laptop.error("GET", "/v1/machines/atlas/jobs"), { ...error, status: 404 }, "errors");
});

const FILES = "/v1/machines/atlas/files";
const EDIT = { path: "f", oldText: "a", newText: "b" };
/** Each uses a field that release 0.3.0 lacks. */
const NEWER_REQUESTS = [
  ["file-list-match", "GET", `${FILES}?path=.&match=a*`],
  ["file-encoding", "GET", `${FILES}/read?path=f&encoding=utf-16le`],
  ["file-encoding", "POST", `${FILES}/edit`, { ...EDIT, encoding: "utf-16le" }],
];

const UPGRADE = "Upgrade mesh on atlas, for example with: mesh upgrade atlas";

/** Connects anew with these features, and from then on answers every request with success. */
async function connectWith(version, features) {
  await connectAs(version, PROTOCOL, {}, features);
  await laptop.sees("atlas", { status: "online", version });
  atlas.lie = (stream) => stream.end(json({ isAnswered: true }));
  atlas.heard = "";
}

t.test("a field that a release lacks is refused before anything is sent, in a query and in a body", async (t) => {
  await connectWith("0.0.9", undefined);
  for (const [feature, ...request] of NEWER_REQUESTS) {
    const error = await laptop.error(...request);
    t.has(error, { code: "version_mismatch", suggestion: UPGRADE, details: { feature } }, request[1]);
    t.match(error.message, /atlas runs mesh 0\.0\.9/);
  }
  t.notMatch(atlas.heard, /\/v1\/files/);

  t.ok((await laptop.call("GET", `${FILES}/read?path=f`)).isAnswered, "without the field it is sent");
  t.ok((await laptop.call("POST", `${FILES}/edit`, EDIT)).isAnswered);
  await until("the body, whole", () => atlas.heard.includes(JSON.stringify(EDIT)));
});

t.test("the features in its hello decide, not its version", async (t) => {
  await connectWith("0.0.8", ["file-encoding", "from-the-future"]);
  for (const [feature, ...request] of NEWER_REQUESTS) {
    const { body } = await laptop.api(...request);
    t.equal(body.error?.code, feature === "file-encoding" ? undefined : "version_mismatch", request[1]);
  }
  await connectWith("98.0.0", []);
  t.equal((await laptop.error(...NEWER_REQUESTS[1].slice(1))).code, "version_mismatch");
});

t.test("an operation that a release lacks is refused by name", async (t) => {
  const novel = { route: "GET /v1/novel", summary: "Write a novel. It takes long", feature: "novel" };
  t.throws(() => requireFeatures(novel, {}, "atlas", { version: "0.3.0", features: [] }), {
    code: exactly("version_mismatch"),
    message: 'atlas runs mesh 0.3.0, which does not have "Write a novel" (GET /v1/novel).',
    suggestion: UPGRADE,
  });
  t.doesNotThrow(() => requireFeatures(novel, {}, "atlas", { version: "0.3.0", features: ["novel"] }));
});

t.test("the wording of a refusal changes nothing", async (t) => {
  await connectWith("0.0.7", []);
  for (const path of ["nothing", "jobs?novel=1"]) {
    const { status, ...error } = await laptop.error("GET", `/v1/machines/local/${path}`);
    atlas.lie = (stream) => stream.end(json({ error }, status));
    t.strictSame(await laptop.error("GET", `/v1/machines/atlas/${path}`), { status, ...error }, path);
  }
});

for (const [older, protocol] of [
  ["laptop", { oldest: PROTOCOL.newest + 1, newest: PROTOCOL.newest + 1 }],
  ["atlas", { oldest: 0, newest: 0 }],
]) {
  t.test(`with no protocol in common, both ends and the doctor say to upgrade ${older}`, async (t) => {
    const cure = `Upgrade mesh on ${older}.`;
    t.match(await connectAs(older, protocol), { error: { code: exactly("version_mismatch"), suggestion: cure } });
    await laptop.sees("atlas", { status: "offline" });
    const refusal = () => laptop.error("POST", "/v1/machines/atlas/exec", { command: "true" });
    await until("the refusal", async () => (await refusal()).suggestion === cure);
    t.match((await laptop.call("GET", "/v1/doctor?machine=atlas")).machines, [{ status: "fail", cure }]);
  });
}
