// The page's server, as a program that is not a browser meets it. test/full/web.test.js has the browser.
import { once } from "node:events";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { request } from "node:http";
import { connect } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import t from "tap";
import WebSocket from "ws";
import { IN_PROCESS, override } from "../support/in-process.js";
import { Machine } from "../support/machine.js";
import { needsLinux, needsRoot } from "../support/needs.js";
import { until } from "../support/wait.js";

const box = await new Machine(t, "box", IN_PROCESS).up();
const newLink = async (body = {}) => new URL((await box.call("POST", "/v1/ui", body)).url);
const { origin, port } = await newLink();

/** As the page would send it, but for `headers`. */
async function ask(method, path, secret, headers, { body, at = origin } = {}) {
  const all = Object.entries({ origin: at, authorization: secret && `Bearer ${secret}`, ...headers });
  const options = { method, headers: Object.fromEntries(all.filter(([, value]) => value)), agent: false };
  const [response] = await once(request(at + path, options).end(body), "response");
  const text = Buffer.concat(await response.toArray()).toString();
  return { status: response.statusCode, headers: response.headers, text };
}

const redeem = (link) => ask("POST", "/api/session", link.hash.slice(1), {}, { at: link.origin });
const signIn = async (link) => JSON.parse((await redeem(link)).text).session;

/** The open WebSocket, or the status that refused it. */
function openSocket(path, secret, headers, at = origin) {
  const all = Object.entries({ origin: at, ...headers }).filter(([, value]) => value);
  const socket = new WebSocket(at + path, secret ? ["mesh-page", secret] : [], { headers: Object.fromEntries(all) });
  return new Promise((resolve, reject) => {
    socket.on("open", () => resolve(socket)).on("error", reject);
    socket.on("unexpected-response", (_request, response) => resolve(response.resume().statusCode));
  });
}

const session = await signIn(await newLink());
const ROUTES = [
  ["GET", "/api/session"],
  ["POST", "/api/downloads?machine=box&path=a"],
  ["PUT", "/api/upload?machine=box&path=a"],
];
const SOCKETS = ["/api/calls", "/api/stream"];

t.test("mesh ui prints the link, and hands it to the browser unless told not to", needsLinux, async (t) => {
  writeFileSync(box.path("../bin/xdg-open"), '#!/bin/sh\necho "$1" >>opened\n', { mode: 0o755 });
  const quiet = await box.mesh("ui", "--no-open");
  t.match(quiet.stdout, new RegExp(`^${origin}/#[0-9a-f]{64}\n$`));
  t.match(quiet.stderr, /works once, within 2 minutes[^]*30 minutes after/);
  const link = await box.ok("ui");
  t.equal(await until("the browser", () => box.read("opened")), `${link}\n`);
  t.equal((await redeem(new URL(link))).status, 200);
  for (const log of ["audit.jsonl", "daemon.log"]) t.notMatch(box.read(`.mesh/logs/${log}`), link.split("#")[1]);
});

t.test("a link works once, and only for a short time", async (t) => {
  const link = await newLink({ sameUser: true });
  const replies = await Promise.all([redeem(link), redeem(link), redeem(link)]);
  t.strictSame(replies.map(({ status }) => status).sort(), [200, 401, 401]);
  t.notOk(replies.some(({ headers }) => headers["set-cookie"]));

  override(t, { pageLink: 1 });
  const { url, expiresAt } = await box.call("POST", "/v1/ui", {});
  await until("its time to pass", () => Date.now() > Date.parse(expiresAt));
  t.equal((await redeem(new URL(url))).status, 401);
});

t.test("a link that was handed to a browser is refused to another user", needsRoot("setpriv"), async (t) => {
  async function redeemAsNobody({ hash }) {
    const head = `POST /api/session HTTP/1.0\\r\\nHost: 127.0.0.1:${port}\\r\\nOrigin: ${origin}`;
    const line = `exec 3<>/dev/tcp/127.0.0.1/${port}; printf '${head}\\r\\nAuthorization: Bearer ${hash.slice(1)}\\r\\n\\r\\n' >&3; cat <&3`;
    return (await box.spawn(["setpriv", "--reuid=65534", "bash", "-c", line], { input: "" }).done).stdout;
  }
  const link = await newLink({ sameUser: true });
  t.match(await redeemAsNobody(link), /^HTTP\/1.1 401[^]*--no-open/);
  t.equal((await redeem(link)).status, 200, "and is not spent by that");
  t.match(await redeemAsNobody(await newLink()), /^HTTP\/1.1 200/);
});

t.test("only the session opens anything", async (t) => {
  const cookie = `session=${session}`;
  for (const secret of [undefined, "0".repeat(64), box.daemon.token, (await newLink()).hash.slice(1)]) {
    for (const route of ROUTES) t.equal((await ask(...route, secret, { cookie })).status, 401, route.join(" "));
    for (const path of SOCKETS) t.equal(await openSocket(path, secret, { cookie }), 401, path);
  }
  t.equal((await ask("POST", "/api/session", session)).status, 401, "a session makes no other");
  t.equal((await ask("GET", "/v1/machines", session)).status, 404, "the REST API is not here");
  const headers = { authorization: `Bearer ${session}` };
  t.equal((await box.api("GET", "/v1/machines", undefined, { headers })).status, 401, "nor does that take it");
  t.equal((await box.api("GET", "/v1/machines", undefined, { headers: { origin } })).status, 403);
});

t.test("the session is not enough from another host or origin", async (t) => {
  const link = await newLink();
  for (const headers of [
    { host: `rebound.example:${port}` },
    { host: `rebound.example:${port}`, origin: `http://rebound.example:${port}` },
    { host: "127.0.0.1:1" },
    { origin: "http://127.0.0.1:8888" },
    { origin: `${origin}0` },
    { origin: "null" },
    { origin: undefined, "sec-fetch-site": "same-site" },
  ]) {
    const replies = [
      ...(await Promise.all([...ROUTES, ["GET", "/"]].map((route) => ask(...route, session, headers)))),
      await ask("POST", "/api/session", link.hash.slice(1), headers),
    ].map(({ status }) => status);
    for (const path of SOCKETS) replies.push(await openSocket(path, session, headers));
    t.strictSame(new Set(replies), new Set([403]), JSON.stringify(headers));
  }
  t.equal(await openSocket("/api/calls", session, { origin: undefined }), 403, "a WebSocket must name its origin");
  t.equal((await ask("POST", "/api/session", link.hash.slice(1), { origin: undefined })).status, 403);
  t.equal((await redeem(link)).status, 200, "none of that spent the link");
});

t.test("every reply forbids framing and outside scripts", async (t) => {
  for (const path of ["/", "/jobs/box/job-1", "/assets/main.js", "/api/session", "/assets/..%2f..%2fpackage.json"]) {
    const { headers } = await ask("GET", path);
    t.match(
      headers["content-security-policy"],
      /^default-src 'none'; script-src 'self';.*frame-ancestors 'none'/,
      path,
    );
    t.equal(headers["x-content-type-options"], "nosniff");
  }
});

t.test("a file comes only as an attachment, through a link that works once", async (t) => {
  const name = `it's "é"\r\nx: y.html`;
  const query = new URLSearchParams({ machine: "box", path: name });
  const html = "<script>alert(1)</script>";
  t.equal((await ask("PUT", `/api/upload?${query}`, session, {}, { body: html })).status, 200);
  t.equal(box.read(name), html);
  const { url } = JSON.parse((await ask("POST", `/api/downloads?${query}`, session)).text);
  const { headers, text } = await ask("GET", url);
  t.equal(text, html);
  t.equal(headers["content-type"], "application/octet-stream");
  t.equal(headers["content-disposition"], "attachment; filename*=UTF-8''it%27s%20%22%C3%A9%22%0D%0Ax%3A%20y.html");
  t.match(headers["content-security-policy"], /sandbox/);
  t.equal((await ask("GET", url)).status, 401);
});

t.test("an upload that is cut short leaves the old file", async (t) => {
  box.write("cut/file", "old");
  const headers = { origin, authorization: `Bearer ${session}`, "content-length": 100 };
  const upload = request(`${origin}/api/upload?machine=box&path=cut/file`, { method: "PUT", headers });
  upload.on("error", () => {}).write("new");
  await until("its draft", () => readdirSync(box.path("cut")).length === 2);
  upload.destroy();
  await until("the draft to go", () => readdirSync(box.path("cut")).length === 1);
  t.equal(box.read("cut/file"), "old");
});

t.test("calls are answered as the client web, and cannot read the token", async (t) => {
  const socket = await openSocket("/api/calls", session);
  async function call(route, input, machine) {
    socket.send(JSON.stringify({ id: 1, call: { route, input, machine } }));
    return JSON.parse((await once(socket, "message"))[0]);
  }
  t.equal((await call("GET /v1/daemon", {})).output.name, "box");
  t.equal((await call("GET /v1/files/read", { path: ".mesh/daemon.json" }, "box")).error.code, "path_protected");
  t.equal((await call("GET /v1/nothing", {})).error.code, "not_found");
  t.equal((await call("GET /v1/jobs/:job", { job: ".." }, "box")).error.code, "invalid_argument");
  const { entries } = (await call("GET /v1/audit", { client: "web" })).output;
  t.ok(entries.some(({ action }) => action === "file.write"));
  for (let count = 0; count < 3; count++) {
    await call("GET /v1/files", { path: "cut" }, "box");
    await box.call("GET", "/v1/machines/box/files?path=cut");
  }
  const listings = await until("the entries", async () => {
    const found = (await box.call("GET", "/v1/audit")).entries.filter(({ action }) => action === "file.list");
    return found.length >= 4 && found.map(({ client }) => client);
  });
  t.strictSame(listings.sort(), ["rest", "rest", "rest", "web"], "only the page's polls share an entry");
  socket.send("{");
  t.equal((await once(socket, "close"))[0], 1008);
});

t.test("the server stops when it has been idle, and its sessions end with it", async (t) => {
  const IDLE_MS = 300;
  override(t, { pageIdle: IDLE_MS });
  await box.down();
  await box.up();
  // On a busy machine the time can run out before the socket is open.
  const { link, old, socket } = await until("a tab", async () => {
    const link = await newLink();
    const old = await signIn(link);
    return { link, old, socket: await openSocket("/api/calls", old, {}, link.origin) };
  });
  const isListening = () =>
    new Promise((resolve) => {
      const probe = connect(link.port, "127.0.0.1", () => resolve(Boolean(probe.destroy())));
      probe.on("error", () => resolve(false));
    });
  await sleep(2 * IDLE_MS);
  t.ok(await isListening(), "an open tab keeps it");
  socket.close();
  await until("it to stop, though strangers connect", async () => !(await isListening()));

  override(t, { pageIdle: 60_000 });
  const next = await newLink();
  t.equal((await ask("GET", "/api/session", old, {}, { at: next.origin })).status, 401);
  t.equal((await redeem(next)).status, 200);
});

t.test("all of the page is under 300 KB, compressed", async (t) => {
  const folder = new URL("../../dist/web/", import.meta.url);
  const sizes = readdirSync(folder).map((name) => gzipSync(readFileSync(new URL(name, folder))).length);
  t.ok(sizes.reduce((sum, size) => sum + size) < 300_000);
});
