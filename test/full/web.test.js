// The page in Chromium, against real daemons. One browser and one fleet serve every part, in this order.
import { writeFileSync } from "node:fs";
import t from "tap";
import { launchBrowser, Tab } from "../support/browser.js";
import { Machine } from "../support/machine.js";
import { needs } from "../support/needs.js";
import { activity } from "./web/activity.js";
import { addMachine, driveFriend, letFriendIn } from "./web/connect.js";
import { files } from "./web/files.js";
import { guard, markup } from "./web/guard.js";
import { jobs } from "./web/jobs.js";
import { machines, removal } from "./web/machines.js";
import { terminals, watching } from "./web/terminals.js";

const PARTS = {
  "a fleet of one adds a second machine": addMachine,
  "machines are shown live, and can be changed": machines,
  "a shell survives a reload and a lost link": terminals,
  "jobs are started, followed and cancelled": jobs,
  "files are browsed, viewed, downloaded and uploaded": files,
  "a guest's terminal can be watched and typed in": watching,
  "a friend is let in, and shown out": letFriendIn,
  "the trail is followed, and a forward is closed": activity,
  "a friend's code gives their machine": driveFriend,
  "a peer's markup stays text": markup,
  "other browsers and other pages get nothing": guard,
  "an offline machine says why, and can be removed": removal,
};

await t.test("the page", needs("chromium"), async (t) => {
  const [laptop, atlas, friend] = ["laptop", "atlas", "friend"].map((name) => new Machine(t, name));
  // There is no card here, so nvidia-smi is a stand-in.
  writeFileSync(atlas.path("../bin/nvidia-smi"), "#!/bin/sh\necho '0, NVIDIA A100, 40960, 1024, 87'\n", {
    mode: 0o755,
  });
  const [browser] = await Promise.all([launchBrowser(t), laptop.up(), atlas.up(), friend.up()]);
  const tab = await Tab.open(browser, laptop);

  for (const [name, part] of Object.entries(PARTS)) {
    await t.test(name, async (t) => {
      await part(t, { tab, page: tab.page, browser, laptop, atlas, friend });
      t.strictSame(tab.problems.splice(0), []);
    });
    // Each part builds on those before it.
    if (!t.passing()) return;
  }

  await t.test("when the daemon stops, the page says how to go on", async (t) => {
    await laptop.down();
    await tab.sees("mesh has stopped");
    t.equal(await tab.page.locator("code").innerText(), "mesh ui");
    t.strictSame(await tab.faults(), []);
  });
});
