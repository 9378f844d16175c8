import t from "tap";
import { pingIntervalMs } from "../../dist/daemon/fleet/heartbeat.js";

t.test("past 30 peers an idle link is pinged less often, and a busy one is not", async (t) => {
  const intervals = (isBusy) => [1, 30, 31, 60, 90, 1000].map((peers) => pingIntervalMs(peers, isBusy));
  t.strictSame(intervals(false), [3000, 3000, 3100, 6000, 9000, 9000]);
  t.strictSame(intervals(true), Array(6).fill(3000));
});
