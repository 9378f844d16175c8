// Part of check-package.mjs, in a private network: a friend gives a code through npx, which takes this script's arguments.
import assert from "node:assert";
import { isolate } from "./isolate.mjs";

isolate();
const { Machine } = await import("../test/support/machine.js");
const cleanUps = [];
const t = { teardown: (cleanUp) => cleanUps.unshift(cleanUp) };
const friend = new Machine(t, "friend");
const npx = (word) =>
  friend.spawn(["env", "-C", process.cwd(), "npx", ...process.argv.slice(2), word], { input: "" }).done;
try {
  const helper = await new Machine(t, "helper").up();
  const { code, stdout, stderr } = await npx("code");
  assert.equal(code, 0, stderr);
  const { name } = await helper.json("trust", stdout);
  assert.equal(await helper.ok("exec", name, "pwd"), friend.home);
  assert.equal((await npx("down")).code, 0);
} finally {
  for (const cleanUp of cleanUps) await cleanUp();
}
