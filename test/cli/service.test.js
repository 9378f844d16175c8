import { existsSync, symlinkSync } from "node:fs";
import t from "tap";
import { launchd } from "../../dist/cli/service/launchd.js";
import { logonTask } from "../../dist/cli/service/logon-task.js";
import { systemd } from "../../dist/cli/service/systemd.js";
import { Machine } from "../support/machine.js";
import { needs, needsLinux } from "../support/needs.js";
import { UNIT, withSystemctl } from "../support/systemctl.js";

t.test("with a stand-in systemctl, the service takes over from a daemon started by hand", needsLinux, async (t) => {
  const atlas = await withSystemctl(new Machine(t, "atlas")).up();
  const { jobId } = await atlas.call("POST", "/v1/machines/local/jobs", { command: "sleep 60" });
  t.match(await atlas.json("service", "status"), { installed: false, daemon: "by-hand" });
  atlas.write("ca.pem", "");
  atlas.env.NODE_EXTRA_CA_CERTS = "ca.pem";
  t.match(await atlas.json("service", "install"), { enabled: true, daemon: "service", notes: [/enable-linger/] });
  t.equal(atlas.daemon.pid, Number(atlas.read("pid")));
  for (const line of [
    `ExecStart="${atlas.meshHome}/app/node" "${atlas.meshHome}/app/current/dist/cli/mesh.cjs" "daemon"`,
    `Environment="PATH=${atlas.env.PATH}"`,
    `Environment="NODE_EXTRA_CA_CERTS=${atlas.path("ca.pem")}"`,
    'Environment="MESH_RELAY=off"',
    "KillMode=process",
  ])
    t.ok(atlas.read(UNIT).split("\n").includes(line), line);
  const { pid } = atlas.daemon;
  await atlas.ok("restart");
  t.not(atlas.daemon.pid, pid);
  t.equal(atlas.daemon.pid, Number(atlas.read("pid")), "a restart goes through the service");
  t.equal((await atlas.call("GET", `/v1/machines/local/jobs/${jobId}`)).status, "running");
  t.match(await atlas.json("service", "uninstall"), { installed: false, daemon: "stopped" });
  t.notOk(existsSync(atlas.path("enabled")));
});

t.test("when a stand-in systemctl fails, the machine keeps a daemon", needsLinux, async (t) => {
  const atlas = await withSystemctl(new Machine(t, "atlas")).up();
  const { pid } = atlas.daemon;
  atlas.write("refuse-show", "");
  t.match(await atlas.mesh("service", "install"), {
    code: 1,
    stdout: /written, but not enabled/,
    stderr: /cannot reach a user manager.*systemctl --user enable --now mesh/,
  });
  t.strictSame([existsSync(atlas.path(UNIT)), atlas.daemon.pid], [true, pid]);
  await atlas.sh("mv refuse-show break-second");
  t.match(await atlas.mesh("service", "install"), { code: 1, stderr: /Failed to restart\n.*running by hand again/ });
  t.equal((await atlas.call("GET", "/v1/daemon")).name, "atlas");
});

t.test("systemd-analyze accepts a unit with awkward paths", needs("systemd-analyze"), async (t) => {
  const atlas = new Machine(t, "atlas");
  const node = atlas.path("my 100%h $node");
  symlinkSync(process.execPath, node);
  const unit = systemd(undefined, atlas.home).render({
    words: [node, '/a b/%h/${X}/"q"\\', "daemon"],
    env: { MESH_HOME: "/a b/%h/$X\n" },
  });
  t.ok(unit.includes(' "/a b/%%h/$${X}/\\"q\\"\\\\" "daemon"\nEnvironment="MESH_HOME=/a b/%%h/$X\\n"\n'));
  atlas.write(UNIT, unit);
  const { code, stderr } = await atlas.sh(`XDG_RUNTIME_DIR=$HOME systemd-analyze --user verify ${UNIT}`);
  t.equal(code, 0, stderr);
  t.notMatch(stderr, /mesh\.service/);
});

t.test("the launchd agent and the logon task, against stand-in programs", async (t) => {
  const calls = [];
  const run = (...words) => (calls.push(words.join(" ")), { ok: words[1] !== "print", said: "" });
  const launch = { words: ["/a&b/node", "it's", "daemon"], env: { MESH_RELAY: "<$off>" } };

  const agent = launchd(run, "/Users/me", 501);
  t.match(agent.render(launch), "<array><string>/a&#38;b/node</string><string>it's</string><string>daemon</string>");
  t.match(agent.render(launch), "<key>MESH_RELAY</key><string>&#60;$off&#62;</string>");
  t.match(agent.render(launch), "<key>AbandonProcessGroup</key><true/>");
  await agent.restart();
  t.equal(calls.at(-1), "launchctl bootstrap gui/501 /Users/me/Library/LaunchAgents/mesh.daemon.plist");

  const task = logonTask(run, "/state", "PC\\me", async () => calls.push("stop"));
  const xml = task.render(launch).toString("utf16le");
  t.match(xml, "<LogonTrigger><UserId>PC\\me</UserId>");
  t.equal(
    Buffer.from(/-EncodedCommand ([^<]+)/.exec(xml)[1], "base64").toString("utf16le"),
    "$env:MESH_RELAY = '<$off>'\n& '/a&b/node' 'it''s' 'daemon'\nexit $LASTEXITCODE",
  );
  t.match(xml, /<Command>C:.Windows.System32.conhost\.exe<\/Command>\s*<Arguments>--headless C:\S+powershell\.exe /);
  task.enable();
  await task.restart();
  t.strictSame(calls.slice(-3), [
    "C:\\Windows\\System32\\schtasks.exe /Create /F /TN mesh-PC-me /XML /state/logon-task.xml",
    "stop",
    "C:\\Windows\\System32\\schtasks.exe /Run /TN mesh-PC-me",
  ]);
});
