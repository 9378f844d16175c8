import t from "tap";
import { startFleet } from "../support/machine.js";
import { needs } from "../support/needs.js";
import { sshFrom } from "../support/ssh.js";

t.test("ssh runs a command", needs("ssh"), async (t) => {
  const { laptop } = await startFleet(t, ["laptop", "atlas"]);
  const { code, stdout, stderr } = await sshFrom(laptop).ssh("atlas.mesh", "echo out; echo err >&2; exit 3");
  t.same({ code, stdout, stderr }, { code: 3, stdout: "out\n", stderr: "err\n" });
});
