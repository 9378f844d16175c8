import { PassThrough } from "node:stream";
import t from "tap";
import { upgradeOn } from "../../dist/daemon/rpc/call.js";

t.test("an upgrade fails on a stream that was cut before it began, as a quick cancel does", async (t) => {
  const error = await upgradeOn(new PassThrough().destroy(), "/v1/exec/stream", "atlas").catch((error) => error);
  t.equal(error.code, "link_lost");
});
