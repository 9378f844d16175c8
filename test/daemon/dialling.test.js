import t from "tap";
import { Peer } from "../../dist/daemon/fleet/presence/peer.js";
import { firstDialDelayMs } from "../../dist/daemon/fleet/presence/peers.js";

t.test("a newcomer gets longer to say hello in a large fleet, within a bound", async (t) => {
  t.strictSame([1, 10, 11, 100, 1000].map(firstDialDelayMs), [100, 100, 150, 4600, 5000]);
});

t.test("a peer is not dialled during a hello, and is once the hello has failed", async (t) => {
  let dials = 0;
  const peer = new Peer("b", "out", async () => void dials++);
  t.teardown(() => peer.drop());
  let fail;
  const greeting = peer.handshakeIfNeeded({}, () => new Promise((_, reject) => (fail = reject)));
  peer.dial();
  t.equal(dials, 0);
  fail(new Error("no answer"));
  await t.rejects(greeting);
  peer.dial();
  t.equal(dials, 1);
});
