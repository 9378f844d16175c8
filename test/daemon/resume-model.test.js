// The protocol of resumable streams, cut at every point. MESH_SOAK_SEED gives other orders of arrival.
import assert from "node:assert/strict";
import t from "tap";
import { DETACHED_LIMITS } from "../../dist/daemon/net/resume/incoming.js";
import { override } from "../support/in-process.js";
import { ModelNetwork } from "../support/model-network.js";
import { bytesFor, dice, SEED } from "../support/seed.js";

const HOUR_MS = 3_600_000;
const NOTICED_BY = [["caller", "target"], ["caller"], ["target"], []];

function record(stream) {
  const chunks = [];
  stream.on("data", (chunk) => chunks.push(chunk));
  return () => ({ bytes: Buffer.concat(chunks), hasEnded: stream.readableEnded, isClosed: stream.closed });
}

/** Each side closes as soon as it has handed over its last byte, as the features do. */
const EXCHANGES = {
  "the target ends last": {
    call: (stream, question) => stream.end(question),
    serve: (stream, answer) => stream.once("end", () => stream.end(answer, () => stream.destroy())),
  },
  "the caller ends last": {
    call(stream, question) {
      stream.write(question.subarray(0, 5));
      stream.once("end", () => stream.end(question.subarray(5), () => stream.destroy()));
    },
    serve: (stream, answer) => stream.end(answer),
  },
  "both end at once": {
    call: (stream, question) => stream.end(question),
    serve: (stream, answer) => stream.end(answer),
  },
};

async function start(name, { call, serve }, { bytes = 20, mostBytes = 8 } = {}) {
  const [question, answer] = [bytesFor("question", bytes), bytesFor("answer", bytes)];
  const served = [];
  const network = new ModelNetwork(dice(name), mostBytes, (stream) => {
    served.push(record(stream));
    serve(stream, answer);
  });
  const stream = await network.outgoing.open(network.link, HOUR_MS);
  const heard = record(stream);
  call(stream, question);
  const whole = (bytes) => ({ bytes, hasEnded: true, isClosed: true });
  return {
    network,
    stream,
    served,
    heard,
    async finishes() {
      await network.run();
      assert.deepEqual([heard(), ...served.map((seen) => seen())], [whole(answer), whole(question)]);
      await leavesNothing(network);
    },
  };
}

async function leavesNothing(network) {
  await network.cut("caller", "target");
  assert.deepEqual([network.incoming.detached(), network.outgoing.detached()], [[], []]);
}

/** Calls `check` with an exchange that has been run to each of its steps in turn. */
async function atEveryPoint(t, title, exchange, check) {
  let point = 0;
  for (let isBusy = true; isBusy; point++) {
    const started = await start(title, exchange);
    isBusy = await started.network.run(point);
    await check(started, point).catch((cause) => {
      throw new Error(`${title}: cut after ${point} steps, with seed ${SEED}: ${cause.message}`);
    });
  }
  t.ok(point > 15, `${title}: ${point} points`);
}

for (const [name, exchange] of Object.entries(EXCHANGES)) {
  t.test(name, async (t) => {
    for (const ends of NOTICED_BY) {
      await atEveryPoint(t, `noticed by [${ends}]`, exchange, async ({ network, finishes }) => {
        await network.cut(...ends);
        network.connect();
        await finishes();
      });
    }
    for (let later = 0; later < 12; later++) {
      await atEveryPoint(t, `and again ${later} steps later`, exchange, async ({ network, finishes }, point) => {
        await network.cut(...NOTICED_BY[point % 4]);
        network.connect();
        await network.run(later);
        await network.cut(...NOTICED_BY[later % 4]);
        network.connect();
        await finishes();
      });
    }
  });
}

t.test("more than the windows hold, cut again and again", async (t) => {
  const { network, finishes } = await start("bulk", EXCHANGES["both end at once"], { bytes: 3e6, mostBytes: 12_000 });
  let cuts = 0;
  for (; await network.run(network.dice.below(16)); cuts++) {
    await network.cut(...network.dice.pick(NOTICED_BY));
    network.connect();
  }
  await finishes();
  t.ok(cuts > 100, `${cuts} cuts`);
});

const waiting = { call: (stream, question) => stream.write(question), serve: (stream, answer) => stream.write(answer) };

t.test("what either side ends while detached is ended on the other, and never begins again", async (t) => {
  const ENDINGS = {
    "the caller cancels": ({ stream }) => stream.destroy(),
    "the target lets it go": ({ network }) => network.incoming.stop(),
    "it is no longer allowed": ({ network }) => (network.isAllowed = false),
  };
  for (const [title, end] of Object.entries(ENDINGS)) {
    await atEveryPoint(t, title, waiting, async (started) => {
      const { network, stream, served } = started;
      await network.cut("caller", "target");
      const hadBegun = served.length;
      end(started);
      network.connect();
      await network.run();
      if (!hadBegun && !stream.destroyed) return assert.equal(served.length, 1);
      assert.equal(served.length, hadBegun);
      assert.ok(stream.closed && !stream.readableEnded && served.every((seen) => seen().isClosed));
      await leavesNothing(network);
    });
  }
});

t.test("only the key that opened a stream resumes it, and only in the same run", async (t) => {
  const { network, stream, served } = await start("keys", waiting);
  await network.run();
  network.connect({ peer: "another", instance: "1" });
  await network.run();
  t.ok(stream.closed, "another key is refused");
  t.match([served.length, served[0]().isClosed, network.incoming.detached().length], [1, false, 1], "and ends nothing");
  network.connect({ peer: "laptop", instance: "2" });
  await network.run();
  t.ok(served[0]().isClosed, "a restart ends it");
});

t.test("the target holds only so many streams, so many bytes, and for so long", async (t) => {
  async function heldOf(sizes) {
    const unserved = [...sizes];
    const network = new ModelNetwork(dice("limits"), 1e6, (stream) => stream.write(Buffer.alloc(unserved.pop())));
    for (let count = 0; count < sizes.length; count++) (await network.outgoing.open(network.link, HOUR_MS)).write("?");
    await network.run();
    await network.cut("target");
    const held = network.incoming.detached().map(({ heldBytes }) => heldBytes > 100_000);
    network.incoming.stop();
    return held;
  }
  override(t, { streams: 3, bytes: 1_000_000 }, DETACHED_LIMITS);
  t.strictSame(await heldOf([1, 1, 1, 1]), [false, false, false]);
  t.strictSame((await heldOf([1, 600_000, 600_000])).sort(), [false, true], "the largest goes first");
  override(t, { detachedStream: 0 });
  t.strictSame(await heldOf([1]), []);
});
