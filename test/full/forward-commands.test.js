import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { connect, createServer } from "node:net";
import { userInfo } from "node:os";
import t from "tap";
import { exactly } from "../support/exactly.js";
import { freePort, startFleet } from "../support/machine.js";
import { startBridge } from "../support/mcp.js";
import { needs } from "../support/needs.js";
import { until } from "../support/wait.js";

const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"]);

async function serve(t, onConnection, host = "127.0.0.1") {
  const sockets = [];
  const server = createServer({ allowHalfOpen: true }, (socket) => {
    sockets.push(socket.on("error", () => {}));
    onConnection(socket);
  });
  await once(server.listen(0, host), "listening");
  t.teardown(() => server.close() && sockets.forEach((socket) => socket.destroy()));
  return server.address().port;
}

const echo = (socket) => socket.pipe(socket);
const dial = (port) => connect({ host: "127.0.0.1", port, allowHalfOpen: true });
const failureOf = (socket) => new Promise((resolve) => socket.on("error", ({ code }) => resolve(code)).resume());
const listenerOf = (forward) => (forward.reverse ? forward.port : forward.localPort);
const list = async () => (await laptop.call("GET", "/v1/forwards")).forwards;
const ask = async (port, data) => Buffer.concat(await dial(port).end(data).toArray());

function untilClosed(port) {
  return until(`port ${port} to close`, async () => {
    const socket = dial(port).on("error", () => {});
    const error = await once(socket, "connect").catch(({ code }) => code);
    socket.destroy();
    return error === "ECONNREFUSED";
  });
}

async function open(t, destination, reverse) {
  const ports = reverse ? { port: 0, localPort: destination } : { port: destination, localPort: 0 };
  const forward = await laptop.call("POST", "/v1/forwards", { machine: "atlas", reverse, ...ports });
  t.teardown(() => laptop.api("DELETE", `/v1/forwards/${forward.id}`));
  return listenerOf(forward);
}

async function live(port) {
  const socket = dial(port);
  const failure = failureOf(socket);
  socket.write("x");
  await once(socket, "data");
  return { failure };
}

for (const reverse of [false, true]) {
  t.test(reverse ? "in reverse" : "outward", async (t) => {
    const data = randomBytes(2_000_000);
    const afterEnd = await serve(t, (socket) => {
      const chunks = [];
      socket.on("data", (chunk) => chunks.push(chunk)).on("end", () => socket.end(Buffer.concat(chunks)));
    });
    const port = await open(t, afterEnd, reverse);
    t.ok((await ask(port, data)).equals(data), "the reply follows a half-close");
    const words = Array.from({ length: 100 }, (_, index) => (index ? `word ${index}` : ""));
    t.strictSame((await Promise.all(words.map((word) => ask(port, word)))).map(String), words);

    let heard = "";
    const endsFirst = await serve(t, (socket) => socket.end("bye").on("data", (chunk) => (heard += chunk)));
    const late = dial(await open(t, endsFirst, reverse)).resume();
    await once(late, "end");
    late.end("still here");
    await until("data after the server's half-close", () => heard === "still here");

    const rude = await serve(t, (socket) => socket.once("data", () => socket.resetAndDestroy()));
    const victim = dial(await open(t, rude, reverse));
    victim.write("x");
    t.equal(await failureOf(victim), "ECONNRESET");

    t.equal(await failureOf(dial(await open(t, await freePort(), reverse))), "ECONNRESET");
    t.match((await list()).at(-1).lastError, { code: exactly("port_refused"), message: /nothing is listening/ });
    await until("every connection to be let go", async () => (await list()).every((one) => one.connections === 0));
  });
}

t.test("localhost reaches a server on ::1", async (t) => {
  const port = await serve(t, echo, "::1").catch(() => undefined);
  if (!port) return t.pass("needs IPv6", { skip: true });
  t.equal((await laptop.start(["pipe", "atlas", `${port}`], { input: "six" }).done).stdout, "six");
});

t.test("a foreground forward explains a refusal, and goes with its command", async (t) => {
  const port = await freePort();
  const command = laptop.start(["forward", "atlas", `${port}:${await freePort()}`]);
  await until("the announcement", () => command.errors().includes(`Forwarding 127.0.0.1:${port} here`));
  await failureOf(dial(port));
  await until("the explanation", () => /refused: nothing is listening/.test(command.errors()));
  command.kill("SIGKILL");
  await untilClosed(port);
  t.strictSame(await list(), []);
});

t.test("a background forward is listed and closed", async (t) => {
  const port = await serve(t, echo);
  const forward = await laptop.json("forward", "-f", "--bind", "0.0.0.0", "atlas", `0:127.0.0.1:${port}`);
  t.match(await laptop.json("forward", "ls"), { forwards: [{ id: forward.id, bind: "0.0.0.0", port }] });
  const { failure } = await live(forward.localPort);
  await laptop.ok("forward", "close", forward.id);
  t.equal(await failure, "ECONNRESET");
  await untilClosed(forward.localPort);
  t.match(await laptop.mesh("forward", "close", forward.id), { code: 1, stderr: /no forward.*\n.*forward ls/ });
  t.match(await laptop.mesh("forward", "atlas", `${port}:${port}`), { code: 1, stderr: /the port is in use/ });
  const moved = await laptop.mesh("forward", "-f", "atlas", String(port));
  t.match(moved.stderr, `Port ${port} is taken here`);
  await laptop.ok("forward", "close", moved.stdout.trim());
  t.match(await laptop.mesh("forward", "atlas", "70000"), { code: 2, stderr: /up to 65535/ });
});

t.test("the API's port is refused on either machine", async (t) => {
  const [here, there] = [laptop, atlas].map(({ daemon }) => Number(new URL(daemon.url).port));
  for (const host of ["localhost", "127.1", "::ffff:127.0.0.1"]) {
    for (const body of [{ port: there }, { port: 0, localPort: here, reverse: true }]) {
      t.equal((await laptop.error("POST", "/v1/forwards", { machine: "atlas", host, ...body })).code, "port_protected");
    }
  }
  t.match(await laptop.mesh("pipe", "atlas", `${there}`), { code: 1, stderr: /mesh's own API/ });
  t.strictSame(await list(), []);
});

t.test("port_forward opens, lists and closes", async (t) => {
  const { tool, failure } = await startBridge(t, laptop);
  const { id, localPort, bind } = await tool("port_forward", { machine_id: "atlas", port: await serve(t, echo) });
  t.strictSame([bind, String(await ask(localPort, "hi"))], ["127.0.0.1", "hi"]);
  t.match(await tool("port_forward", { action: "list" }), { forwards: [{ id, status: "open" }] });
  t.equal((await tool("port_forward", { action: "close", forward_id: id })).status, "closed");
  t.match(await failure("port_forward", { machine_id: "atlas" }), /^ERROR invalid_argument: .*port/);
});

t.test("a pipe ends with its server, and fails when it is refused", async (t) => {
  const port = await serve(t, (socket) => socket.end("bye"));
  t.match(await laptop.start(["pipe", "atlas", `${port}`]).done, { code: 0, stdout: "bye" });
  t.match(await laptop.mesh("pipe", "atlas", `${await freePort()}`), { code: 1, stderr: /nothing is listening/ });
});

t.test("ssh runs through mesh pipe", needs("ssh", "sshd", "ssh-keygen"), async (t) => {
  const [port, hostKey, userKey] = [await freePort(), atlas.path("host_key"), laptop.path("user_key")];
  for (const key of [hostKey, userKey]) execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", key]);
  // As root, sshd insists on its privilege separation folder.
  if (process.platform === "linux" && process.geteuid() === 0) mkdirSync("/run/sshd", { recursive: true });
  const config = atlas.write(
    "sshd_config",
    `ListenAddress 127.0.0.1:${port}\nHostKey ${hostKey}\nAuthorizedKeysFile ${userKey}.pub\n` +
      "StrictModes no\nUsePAM no\nPidFile none\n",
  );
  const sshd = atlas.spawn(["sh", "-c", `exec "$(command -v sshd)" -D -e -f ${config}`]);
  t.teardown(() => sshd.kill());
  await until("sshd to listen", () => /Server listening/.test(sshd.errors()));
  const options = [
    "ProxyCommand=mesh pipe %h %p",
    "BatchMode=yes",
    "IdentitiesOnly=yes",
    "StrictHostKeyChecking=no",
    `UserKnownHostsFile=${laptop.path("known_hosts")}`,
  ].flatMap((option) => ["-o", option]);
  const input = randomBytes(500_000);
  const words = ["ssh", "-F", "none", "-i", userKey, "-p", `${port}`, ...options, `${userInfo().username}@atlas`];
  const { code, bytes, stderr } = await laptop.spawn([...words, "cat; exit 7"], { input }).done;
  t.equal(code, 7, "the command's exit code", { stderr, sshd: sshd.errors() });
  t.ok(bytes.equals(input));
});

t.test("listeners outlast a restart of the target", async (t) => {
  const server = await serve(t, echo);
  const ports = [await open(t, server, false), await open(t, server, true)];
  const { failure } = await live(ports[0]);
  await atlas.ok("down");
  t.equal(await failure, "ECONNRESET");
  await until("both to wait", async () => (await list()).every(({ status }) => status === "reconnecting"));
  await atlas.up();
  await until("both to return", async () => (await list()).every(({ status }) => status === "open"));
  for (const port of ports) t.equal(String(await ask(port, "back")), "back");
});

for (const change of ["block", "remove"]) {
  t.test(`${change} ends connections and listeners`, async (t) => {
    const [server, port] = [await serve(t, echo), await freePort()];
    const outward = await open(t, server, false);
    const command = laptop.start(["forward", "-R", "atlas", `${port}:${server}`]);
    const piped = laptop.start(["pipe", "atlas", `${server}`]);
    piped.stdin.write("x");
    await piped.waitFor(/x/);
    await until("the announcement", () => /Forwarding/.test(command.errors()));
    const connections = [await live(outward), await live(port)];
    await atlas.ok(change, "laptop");
    for (const { failure } of connections) t.equal(await failure, "ECONNRESET");
    t.match(await command.done, { code: 1, stderr: /blocked|removed/ });
    t.match(await piped.done, { code: 1, stderr: /was cut/ });
    for (const closed of [outward, port]) await untilClosed(closed);
    if (change === "block") await atlas.ok("unblock", "laptop");
  });
}
