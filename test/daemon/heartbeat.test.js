import { EventEmitter } from "node:events";
import { mock } from "node:test";
import t from "tap";
import { Heartbeat, pingIntervalMs, retryGapMs } from "../../dist/daemon/fleet/presence/heartbeat.js";

t.test("past 30 peers an idle link is pinged less often, and a busy one is not", async (t) => {
  const intervals = (isBusy) => [1, 30, 31, 60, 90, 1000].map((peers) => pingIntervalMs(peers, isBusy));
  t.strictSame(intervals(false), [3000, 3000, 3100, 6000, 9000, 9000]);
  t.strictSame(intervals(true), Array(6).fill(3000));
});

t.test("a slow or idle link is pinged again later than a quick one, within a bound", async (t) => {
  const gaps = (intervalMs) => [undefined, 1, 250, 400, 5000].map((rttMs) => retryGapMs(intervalMs, rttMs));
  t.strictSame(gaps(3000), [500, 500, 500, 800, 1500]);
  t.strictSame(gaps(9000), Array(5).fill(1500));
});

/** Runs a heartbeat on a stand-in link that never answers, by a stand-in clock, until it gives up. */
function unanswered({ peers, rttMs }) {
  const link = Object.assign(new EventEmitter(), { silentMs: 0, openStreams: 0, isClosed: false, pings: 0 });
  link.sendDatagram = () => link.pings++;
  link.close = () => (link.isClosed = true);
  mock.timers.enable({ apis: ["setTimeout"] });
  const heartbeat = new Heartbeat(
    link,
    () => ({}),
    () => peers,
  );
  link.emit("datagram", Buffer.from(JSON.stringify({ pong: performance.now() })));
  heartbeat.rttMs = rttMs;
  link.pings = 0;
  while (!link.isClosed && link.silentMs < 60_000) {
    link.silentMs += 50;
    mock.timers.tick(50);
  }
  mock.timers.reset();
  return { pings: link.pings, silentMs: link.silentMs };
}

t.test("fewer pings do not put off the moment at which a silent link is given up", async (t) => {
  t.strictSame(unanswered({ peers: 2, rttMs: 1 }), { pings: 18, silentMs: 12_250 });
  t.strictSame(unanswered({ peers: 2, rttMs: 2000 }), { pings: 7, silentMs: 12_500 });
  t.strictSame(unanswered({ peers: 99, rttMs: 1 }), { pings: 7, silentMs: 18_500 });
});
