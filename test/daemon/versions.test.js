// A rogue plays the other release, over real QUIC. Its refusals are worded as the first release words them.
import t from "tap";
import { decodeCode } from "../../dist/certs/codes.js";
import { MeshError } from "../../dist/daemon/base/errors.js";
import { messageFrame } from "../../dist/daemon/base/frames.js";
import { exactly } from "../support/exactly.js";
import { Machine } from "../support/machine.js";
import { answerAsDaemon, json, PROTOCOL, startRogue, SWITCH } from "../support/rogue.js";
import { until } from "../support/wait.js";

const laptop = await new Machine(t, "laptop").up();
const atlas = answerAsDaemon(await startRogue(t), "atlas");
const { secret } = decodeCode((await laptop.call("POST", "/v1/invites", {})).code);
await atlas.call(laptop, "POST", "/peer/join", { protocol: PROTOCOL, secret: secret.toString("hex"), name: "atlas" });

/** Connects anew as this release, and gives the reply to its hello. */
async function connectAs(version, protocol, extra) {
  const profile = { hostname: "atlas", platform: "linux", arch: "x64", version, ...extra };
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

t.test("an older release that lacks a route or a field is named", async (t) => {
  await connectAs("0.0.9", PROTOCOL);
  await laptop.sees("atlas", { status: "online", version: "0.0.9" });
  // This machine's own refusals stand for the wording, so that a change to it fails here.
  const noRoute = await laptop.error("GET", "/v1/machines/local/nothing");
  atlas.lie = (stream, request) => {
    const message = noRoute.message.replace("GET /v1/nothing", /^\S+ [^\s?]+/.exec(request)[0]);
    stream.end(json({ error: { ...noRoute, message } }, 404));
  };
  const upgrade = {
    code: "version_mismatch",
    message: /atlas runs mesh 0\.0\.9/,
    suggestion: "Upgrade mesh on atlas.",
  };
  t.match(await laptop.error("GET", "/v1/machines/atlas/jobs/job-000000000000/logs?waitSec=1"), upgrade);
  t.match(await laptop.error("GET", "/v1/machines/atlas/status"), upgrade);
  t.match(await laptop.error("POST", "/v1/forwards", { machine: "atlas", port: 1 }), upgrade);
  t.match(await laptop.mesh("exec", "atlas", "true"), { code: 255, stderr: /Upgrade mesh on atlas/ });
  t.match(
    await laptop.error("GET", "/v1/machines/atlas/nothing"),
    { code: exactly("not_found") },
    "a slip is not its fault",
  );

  for (const path of ["jobs?novel=1", "terminals?novel=1"]) {
    const error = await laptop.error("GET", `/v1/machines/local/${path}`);
    t.notMatch(error.suggestion, /upgrade/);
    atlas.lie = (stream) => stream.end(json({ error }, 400));
    t.match(await laptop.error("GET", `/v1/machines/atlas/${path}`), { ...error, suggestion: /upgrade mesh on atlas/ });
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
