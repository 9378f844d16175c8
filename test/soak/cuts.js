// The link is closed at random moments, by either end, under long streams and under short ones that open and close.
import { createHash } from "node:crypto";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { MeshError } from "../../dist/daemon/base/errors.js";
import { IN_PROCESS_QUIC, networkOf } from "../support/in-process.js";
import { startMachines } from "../support/machine.js";
import { bytesFor, dice } from "../support/seed.js";
import { until } from "../support/wait.js";

/** Sends bytes that come back by way of the other machine, and compares the two. */
function echo(name, input, output) {
  const [sent, back] = [createHash("sha256"), createHash("sha256")];
  const ended = once(output, "end");
  let count = 0;
  output.on("data", (bytes) => back.update(bytes));
  return {
    send(size) {
      const bytes = bytesFor(`${name} ${count++}`, size);
      sent.update(bytes);
      input.write(bytes);
    },
    async isWhole() {
      input.end();
      await ended;
      return back.digest("hex") === sent.digest("hex");
    },
  };
}

export async function cuts(t, count) {
  const { laptop, atlas } = await startMachines(t, ["laptop", "atlas"], IN_PROCESS_QUIC);
  const links = new Set();
  for (const machine of [laptop, atlas])
    networkOf(machine).on("link", (link) => links.add(link.once("close", () => links.delete(link))));
  await laptop.admit(atlas);
  await laptop.sees("atlas");

  const server = createServer({ allowHalfOpen: true }, (socket) => socket.pipe(socket)).listen(0, "127.0.0.1");
  t.teardown(() => server.close());
  await once(server, "listening");
  const forward = await laptop.call("POST", "/v1/forwards", { machine: "atlas", port: server.address().port });
  const socket = connect(forward.localPort, "127.0.0.1");
  const cat = laptop.start(["exec", "atlas", "echo $$ >cat; cat; exit 3"], { keep: false });
  const echoes = [echo("exec", cat.stdin, cat.stdout), echo("forward", socket, socket)];
  await atlas.pidFrom("cat");

  // A request that meets a closing link is refused with nothing sent, and is asked for again.
  const sent = async (attempt) => {
    const reply = await attempt();
    return reply.body.error?.code === "machine_offline" ? sent(attempt) : reply.body;
  };
  const run = (number) => {
    const body = { command: `echo ${number} | tee -a ran; exit ${number % 100}`, reconnectSec: 60 };
    return sent(() => laptop.api("POST", "/v1/machines/atlas/exec", body));
  };
  const source = bytesFor("file", 2_000_000);
  laptop.write("file", source);
  const copy = (number) => {
    const body = { sourceMachine: "local", sourcePaths: ["file"], destMachine: "atlas", destPath: `copy-${number}` };
    return laptop.call("POST", "/v1/transfers", body);
  };

  const { below, pick } = dice("cuts");
  const [commands, transfers] = [[], []];
  for (let cut = 0; cut < count; cut++) {
    const link = await until("a link with streams", () => pick([...links].filter((one) => one.resumableStreams > 0)));
    for (const { send } of echoes) send(below(pick([100, 10_000, 100_000])));
    commands.push(run(cut));
    if (cut % 50 === 0) transfers.push(await copy(cut));
    await sleep(below(pick([5, 30, 150])));
    link.close(new MeshError("link_lost", "The soak cut it."));
    networkOf(pick([laptop, atlas])).emit("relayChanged");
  }

  const results = await Promise.all(commands);
  const wrong = results.filter(({ stdout, exitCode }, number) => stdout !== `${number}\n` || exitCode !== number % 100);
  t.strictSame(wrong, [], `${count} commands give their output and exit code`);
  const ran = atlas.read("ran").trim().split("\n").map(Number);
  t.strictSame(
    ran.sort((a, b) => a - b),
    [...results.keys()],
    "each ran once",
  );
  t.strictSame(await Promise.all(echoes.map(({ isWhole }) => isWhole())), [true, true], "long streams are whole");
  t.equal((await cat.done).code, 3);
  for (const { transferId } of transfers) {
    const { status, destPath } = await laptop.call("GET", `/v1/transfers/${transferId}?waitSec=45`);
    t.ok(status === "done" && (await atlas.sh(`cmp ${destPath} ${laptop.path("file")}`)).code === 0, "a copy is whole");
  }
  await laptop.call("DELETE", `/v1/forwards/${forward.id}`);
  for (const machine of [laptop, atlas]) {
    await until("the streams to go", async () => (await machine.call("GET", "/v1/daemon")).openStreams === 0);
    t.strictSame((await machine.call("GET", "/v1/machines/local/status")).detachedStreams, [], "none is held");
  }
}
