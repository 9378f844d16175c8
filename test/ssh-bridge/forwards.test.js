import { once } from "node:events";
import { existsSync, readdirSync, statSync, symlinkSync } from "node:fs";
import { connect, createServer } from "node:net";
import t from "tap";
import { listenForAgent } from "../../dist/daemon/features/ssh-sessions/server/agent-socket.js";
import { freePort, startFleet } from "../support/machine.js";
import { needs } from "../support/needs.js";
import { bytesFor } from "../support/seed.js";
import { sshFrom } from "../support/ssh.js";
import { until } from "../support/wait.js";

const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"], { inProcess: true });
const { ssh, start } = sshFrom(laptop);
const allow = (...capabilities) => atlas.call("PATCH", "/v1/access/laptop", { capabilities });
const PAYLOAD = bytesFor("forwarded", 2_000_000);
const ANY_PORT = { host: "127.0.0.1", port: 0 };
const at = (port) => ({ host: "127.0.0.1", port });

/** Resolves to its port, if it has one. */
async function serve(t, address, onConnection) {
  const server = createServer({ allowHalfOpen: true }, (socket) => onConnection(socket.on("error", () => {})));
  t.teardown(() => server.close());
  await once(server.listen(address), "listening");
  return server.address().port;
}

/** Answers only after the client's half-close. */
function echoAtEnd(socket) {
  const chunks = [];
  socket.on("data", (chunk) => chunks.push(chunk)).on("end", () => socket.end(Buffer.concat(chunks)));
}

async function exchange(address, bytes) {
  return Buffer.concat(await connect(address).end(bytes).toArray());
}

const echoes = async (address) => (await exchange(address, PAYLOAD)).equals(PAYLOAD);
const isRefused = (address) =>
  exchange(address, "").then(
    () => false,
    ({ code }) => code === "ECONNREFUSED",
  );

/** A connection that runs nothing, and a function that adds or cancels its forwards. */
async function startMaster(t) {
  const socket = laptop.path(`master-${process.hrtime.bigint()}`);
  const master = start("ssh", ["-N", "-M", "-S", socket, "atlas.mesh"]);
  t.teardown(() => master.kill());
  await until("the connection", () => existsSync(socket));
  return { master, control: (command, ...flags) => ssh("-S", socket, "-O", command, ...flags, "atlas.mesh") };
}

t.test("forwards", needs("ssh"), async (t) => {
  await allow("forward", "exec");
  const echoPort = await serve(t, ANY_PORT, echoAtEnd);
  const { master, control } = await startMaster(t);

  await t.test("-L, -D and -W carry bytes, and a half-close", async (t) => {
    const local = await freePort();
    const socks = await freePort();
    await control("forward", "-L", `${local}:localhost:${echoPort}`, "-D", `${socks}`);
    t.ok(await echoes(at(local)));
    const socks4 = Buffer.of(4, 1, echoPort >> 8, echoPort & 255, 127, 0, 0, 1, 0);
    const socket = connect(at(socks));
    socket.write(socks4);
    await once(socket, "readable");
    t.ok(
      Buffer.concat(await socket.end(PAYLOAD).toArray())
        .subarray(8)
        .equals(PAYLOAD),
    );
    const { code, bytes } = await start("ssh", ["-W", `localhost:${echoPort}`, "atlas.mesh"], { input: PAYLOAD }).done;
    t.ok(code === 0 && bytes.equals(PAYLOAD));
  });

  await t.test("-J reaches an SSH server through the machine", async (t) => {
    const port = await serve(t, ANY_PORT, (socket) => {
      const server = laptop.start(["ssh-proxy", "atlas"], { keep: false });
      socket.pipe(server.stdin);
      server.stdout.pipe(socket);
    });
    const through = ["-J", "atlas.mesh", "-o", "HostName=127.0.0.1", "-p", `${port}`];
    t.has(await ssh(...through, "inner.mesh", "echo in"), { code: 0, stdout: "in\n" });
  });

  await t.test("-R listens on loopback only, until it is cancelled", async (t) => {
    const spec = `0.0.0.0:0:localhost:${echoPort}`;
    const port = Number((await control("forward", "-R", spec)).stdout);
    t.ok(await echoes(at(port)));
    if (process.platform === "linux") t.ok(await isRefused({ host: "127.0.0.2", port }));
    t.equal((await control("cancel", "-R", spec)).code, 0);
    await until("the listener to close", () => isRefused(at(port)));
  });

  await t.test("a reset at either end closes the other", async (t) => {
    const accepted = [];
    const port = await serve(t, ANY_PORT, (socket) => accepted.push(socket.resume()));
    const local = await freePort();
    await control("forward", "-L", `${local}:localhost:${port}`);
    const remote = Number((await control("forward", "-R", `0:localhost:${port}`)).stdout);
    for (const listener of [local, remote]) {
      for (const resets of ["client", "server"]) {
        const client = connect({ ...at(listener), allowHalfOpen: true })
          .on("error", () => {})
          .resume();
        const server = await until("the connection", () => accepted.shift());
        const survivor = resets === "client" ? server : client;
        (resets === "client" ? client : server).resetAndDestroy();
        // SSH carries no reset, so the survivor sees an end. One on the target also closes the channel.
        await until("the other end to see it", () => survivor.readableEnded);
        if ((listener === local) === (survivor === client)) {
          await until("its writes to fail", () => {
            survivor.write("x");
            return survivor.destroyed;
          });
        }
        survivor.destroy();
        t.pass(`${listener === local ? "-L" : "-R"}, reset by the ${resets}`);
      }
    }
  });

  await t.test("Unix sockets work both ways, and a listener's file is private and goes with it", async (t) => {
    await serve(t, atlas.path("echo"), echoAtEnd);
    await control("forward", "-L", `${laptop.path("near")}:${atlas.path("echo")}`);
    t.ok(await echoes(laptop.path("near")));

    await serve(t, atlas.path("curt"), (socket) => socket.end(PAYLOAD, () => socket.destroy()));
    await control("forward", "-L", `${laptop.path("curt")}:${atlas.path("curt")}`);
    t.ok(
      Buffer.concat(await connect(laptop.path("curt")).toArray()).equals(PAYLOAD),
      "a server that closes first loses nothing",
    );

    const before = readdirSync(atlas.home);
    const spec = `${atlas.path("far")}:localhost:${echoPort}`;
    await control("forward", "-R", spec);
    t.equal(statSync(atlas.path("far")).mode & 0o777, 0o600);
    t.ok(await echoes(atlas.path("far")));
    await control("cancel", "-R", spec);
    await until("the file to go", () => !existsSync(atlas.path("far")));
    t.strictSame(readdirSync(atlas.home), before);

    atlas.write("taken", "mine");
    t.equal((await control("forward", "-R", `${atlas.path("taken")}:localhost:${echoPort}`)).code, 255);
    t.equal(atlas.read("taken"), "mine");
    await until("the reason", () => /^mesh: .*taken: it already exists/m.test(master.errors()));
  });

  await t.test("a reverse forward that is pointed at the caller's API gives no rights", async (t) => {
    const port = Number((await control("forward", "-R", `0:127.0.0.1:${new URL(laptop.daemon.url).port}`)).stdout);
    t.equal((await fetch(`http://127.0.0.1:${port}/v1/machines`, { headers: { connection: "close" } })).status, 401);
  });

  await t.test("losing the right ends the connection, and says why", async (t) => {
    await control("forward", "-R", `${atlas.path("last")}:localhost:${echoPort}`);
    await allow("forward");
    t.match(await master.done, { code: 255, stderr: /^mesh: atlas does not grant laptop the exec capability/m });
    t.notOk(existsSync(atlas.path("last")));
  });
});

t.test("what is refused", needs("ssh"), async (t) => {
  await allow("forward", "exec");
  const apiPort = new URL(atlas.daemon.url).port;
  t.match(await ssh("-W", `localhost:${apiPort}`, "atlas.mesh"), { code: 255, stderr: /mesh's own API/ });
  t.match(await ssh("-W", `localhost:${await freePort()}`, "atlas.mesh"), {
    code: 255,
    stderr: /nothing is listening/,
  });

  const refusal = async (verb, path) => {
    const query = new URLSearchParams({ path, ...(verb === "listen" && { key: "0".repeat(32) }) });
    const headers = { connection: "upgrade", upgrade: "mesh-stream" };
    return (await laptop.error("GET", `/v1/machines/atlas/sockets/${verb}?${query}`, undefined, { headers })).code;
  };
  await serve(t, atlas.path(".mesh/socket"), echoAtEnd);
  const agent = await listenForAgent(echoAtEnd);
  t.teardown(() => agent.close());
  symlinkSync(".mesh/socket", atlas.path("disguised"));
  for (const path of [".mesh/socket", "disguised", agent.path])
    t.equal(await refusal("connect", path), "path_protected", path);
  t.equal(await refusal("listen", ".mesh/new"), "path_protected");
  t.equal(await refusal("listen", "x".repeat(120)), "invalid_argument");
  t.equal(await refusal("listen", "none/socket"), "file_not_found");
  t.equal(await refusal("connect", "none"), "port_refused");

  await allow("forward");
  for (const verb of ["connect", "listen"]) t.equal(await refusal(verb, "socket"), "capability_denied", verb);
});
