// mesh ssh, and USER@ wherever a machine is named.
import { existsSync } from "node:fs";
import { userInfo } from "node:os";
import t from "tap";
import { sshArguments } from "../../dist/cli/ssh/command-line.js";
import { exactly } from "../support/exactly.js";
import { CLI, startFleet } from "../support/machine.js";
import { needs } from "../support/needs.js";
import { sshFrom } from "../support/ssh.js";
import { untilGone } from "../support/wait.js";

const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"], { inProcess: true });
const me = userInfo().username;
const REFUSAL = `mesh on atlas runs as ${me}, and cannot act as stranger.`;
const meshSsh = (...args) => laptop.mesh("ssh", "-F", "/dev/null", ...args);

t.test("the words are read as ssh reads them", async (t) => {
  const paths = { node: "/node", script: "/mesh", knownHosts: "/known", home: "/home" };
  const convert = (line) => sshArguments(line.split(" "), paths, "linux").join(" ");
  const short = (line) =>
    convert(line)
      .replace(/-o ProxyCommand .* --( |$)/, "… ")
      .trim();
  for (const [typed, expected] of Object.entries({
    "atlas df -h": "atlas.mesh … df -h",
    "-vtp22 -l bob atlas.mesh -L 1:a:2 ls -l": "-v -t -p 22 -l bob -L 1:a:2 atlas.mesh … ls -l",
    "-T -- a@b@atlas -x": "-T a@b@atlas.mesh … -x",
    "atlas -- -x": "atlas.mesh … -x",
    "-J none ssh://bob@atlas:22": "ssh://bob@atlas.mesh:22 …",
    "-V": "-V",
    "atlas -L": "atlas -L",
  })) {
    t.equal(short(typed), expected, typed);
  }
  t.equal(
    convert("-F f -oProxyJump=atlas,b:2 db ls"),
    `-o ProxyCommand '/node' '/mesh' 'ssh' '-F' 'f' '-J' 'atlas' 'ssh://b:2' -W "[%h]:%p" -F f db -- ls`,
  );
  for (const typed of ["a'b", "bob@", "@gpu", "a,b", "-- -x", "-J hub atlas.mesh"]) {
    t.throws(() => convert(typed), { code: exactly("invalid_argument") }, typed);
  }
});

t.test("it passes on output, exit codes and signals", needs("ssh"), async (t) => {
  const { code, stdout, stderr } = await meshSsh("-l", me, "atlas", "-T", "echo $HOME; exit 7");
  t.same({ code, stdout, stderr }, { code: 7, stdout: `${atlas.home}\n`, stderr: "" });

  laptop.write("../bin/fake/ssh", "#!/bin/sh\necho $$; exec /bin/sleep 60\n", { mode: 0o755 });
  const child = laptop.spawn(["env", `PATH=${laptop.path("../bin/fake")}`, process.execPath, CLI, "ssh", "atlas"]);
  const [pid] = await child.waitFor(/\d+/);
  child.kill("SIGTERM");
  t.equal((await child.done).signal, "SIGTERM");
  await untilGone(Number(pid));
});

t.test("it says when there is no ssh", async (t) => {
  const { code, stderr } = await laptop.spawn(["env", "PATH=/none", process.execPath, CLI, "ssh", "atlas"]).done;
  t.equal(code, 255);
  t.match(stderr, /none on the PATH.\nInstall OpenSSH/);
});

t.test("a machine is completed, and one typed as a command is explained", async (t) => {
  t.equal(await laptop.ok("__complete", "--", "ssh", "-p", "22", "bob@a"), "bob@atlas");
  const { code, stderr } = await laptop.mesh("atlas", "ls", "-l", "a b");
  t.equal(code, 2);
  t.match(stderr, "mesh exec atlas ls -l 'a b'\n");
});

t.test("the user who runs mesh there may be named", async (t) => {
  t.equal((await laptop.exec(`${me}@atlas`, "id -un")).stdout, `${me}\n`);
  t.equal((await laptop.exec(`${me}@local`, "echo $HOME")).stdout, `${laptop.home}\n`);
  await laptop.ok("cp", laptop.write("a", "text"), `${me}@atlas:b@c`);
  t.equal(atlas.read("b@c"), "text");
});

t.test("any other user is refused, and nothing is done", async (t) => {
  const there = "/v1/machines/stranger@atlas";
  for (const request of [
    ["GET", there],
    ["GET", `${there}/status`],
    ["POST", `${there}/exec`, { command: "touch ran" }],
    ["POST", `${there}/jobs`, { command: "touch ran" }],
    ["POST", `${there}/terminals`, {}],
  ]) {
    const { code, message } = await laptop.error(...request);
    t.same({ code, message }, { code: "not_permitted", message: REFUSAL }, request[1]);
  }
  t.equal((await laptop.error("DELETE", there)).code, "machine_unknown");
  t.match(await laptop.mesh("mv", laptop.write("kept", ""), "stranger@atlas:ran"), { code: 1, stderr: REFUSAL });
  t.same([existsSync(atlas.path("ran")), existsSync(laptop.path("kept"))], [false, true]);
});

t.test("ssh refuses another user too", needs("ssh"), async (t) => {
  t.match(await sshFrom(laptop).ssh("stranger@atlas.mesh", "touch ran"), { code: 255, stderr: REFUSAL });
  t.match(await meshSsh("stranger@atlas", "touch ran"), { code: 255, stderr: REFUSAL });
  t.notOk(existsSync(atlas.path("ran")));
});
