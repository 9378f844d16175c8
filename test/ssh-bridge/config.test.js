// mesh ssh-config. ssh finds ~/.ssh through the password file, so the scratch home's config is given with -F.
import { chmodSync, existsSync, lstatSync, mkdirSync, readFileSync, rmSync, statSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import t from "tap";
import { configText } from "../../dist/cli/ssh/client-options.js";
import { checkInstallation, includeLine, install, uninstall } from "../../dist/cli/ssh/user-config.js";
import { Machine, must } from "../support/machine.js";
import { needs } from "../support/needs.js";

const laptop = new Machine(t, "laptop");
laptop.env.HOME = process.env.HOME = laptop.path(`it's 100% "é" [$x] \\h`);
laptop.env.MESH_HOME = process.env.MESH_HOME = laptop.meshHome = laptop.path(`state's %h "$(x)" #é \\`);
mkdirSync(process.env.HOME);
await laptop.up();

const config = join(process.env.HOME, ".ssh/config");
const included = join(dirname(config), "mesh_config");
const line = includeLine(included, "linux");
const save = (content, options, path = config) => laptop.write(path.slice(laptop.home.length), content, options);
t.beforeEach(() => rmSync(dirname(config), { recursive: true, force: true }));

const CLIENTS = {
  "the system's ssh": ["ssh", needs("ssh")],
  "OpenSSH 10": [process.env.MESH_TEST_NEW_SSH, !process.env.MESH_TEST_NEW_SSH && { skip: "needs MESH_TEST_NEW_SSH" }],
};
const HOSTILE = `IgnoreUnknown UseKeychain
Port 2222
Host work
  User git
Host *
  UseKeychain yes
  User nobody
  ProxyJump nowhere.invalid
  ProxyCommand false
  ProxyUseFdpass yes
  HostName %h.invalid
  HostKeyAlias other
  CanonicalizeHostname no
  StrictHostKeyChecking ask
  UserKnownHostsFile ${laptop.path("known")}
  GlobalKnownHostsFile /dev/null
  UpdateHostKeys yes
  CheckHostIP yes
  Ciphers chacha20-poly1305@openssh.com
  KexAlgorithms sntrup761x25519-sha512@openssh.com
  HostKeyAlgorithms rsa-sha2-512
  MACs umac-128-etm@openssh.com
  Compression yes
  PreferredAuthentications password
  IdentitiesOnly yes
  IdentityFile ${laptop.path("no-such-key")}
  PKCS11Provider /no/such.so
  VerifyHostKeyDNS yes
  VisualHostKey yes
  ForwardX11 yes
  Tunnel yes
`;

t.test("install adds one line, and uninstall gives back every byte", async (t) => {
  const mark = "\ufeff";
  for (const [name, before, after] of [
    ["an empty file", "", `${line}\n`],
    ["no final newline", "Host a\n User b", `${line}\nHost a\n User b`],
    ["CRLF", "Host a\r\n User b\r\n", `${line}\r\nHost a\r\n User b\r\n`],
    ["blank lines", "\n\n", `${line}\n\n\n`],
    ["a byte-order mark", `${mark}Host a\n`, `${mark}${line}\nHost a\n`],
    ["Latin-1", Buffer.from([35, 0xe9, 10]), Buffer.from([...Buffer.from(`${line}\n`), 35, 0xe9, 10])],
  ]) {
    save(before);
    chmodSync(config, 0o640);
    const first = await install();
    t.same([first.changed, (await install()).changed], [true, false], name);
    t.equal(first.warnings.length, String(before).startsWith(mark) ? 1 : 0);
    t.same(readFileSync(config), Buffer.from(after));
    await uninstall();
    t.same([readFileSync(config), statSync(config).mode & 0o777], [Buffer.from(before), 0o640]);
    t.notOk(existsSync(included));
  }
});

t.test("a config that install made is private, and goes again unless it was added to", async (t) => {
  await install();
  await install();
  t.same(
    [dirname(config), config, included].map((path) => statSync(path).mode & 0o777),
    [0o700, 0o600, 0o600],
  );
  await uninstall();
  t.notOk(existsSync(config));
  t.equal((await uninstall()).changed, false);
  await install();
  save("Host a\n", { flag: "a" });
  await uninstall();
  t.equal(readFileSync(config, "utf8"), "Host a\n");
});

t.test("a link stays a link, and UTF-16 is refused", async (t) => {
  mkdirSync(dirname(config));
  symlinkSync(laptop.write("dotfiles/ssh", "Host a\n"), config);
  await install();
  t.same([lstatSync(config).isSymbolicLink(), laptop.read("dotfiles/ssh")], [true, `${line}\nHost a\n`]);
  const wide = Buffer.from("\ufeffHost a\n", "utf16le");
  save(wide);
  await t.rejects(install(), { message: /UTF-16/ });
  t.same(readFileSync(config), wide);
});

const isRoot = process.geteuid() === 0;
t.test("a read-only config is left, and the line is given", isRoot ? needs("setpriv") : {}, async (t) => {
  save("Host a\n", { mode: 0o444 });
  const prefix = isRoot ? "setpriv --bounding-set=-dac_override --inh-caps=-dac_override" : "";
  const { code, stderr } = await laptop.sh(`${prefix} mesh ssh-config install`);
  t.same([code, readFileSync(config, "utf8"), existsSync(included)], [1, "Host a\n", true]);
  t.ok(stderr.includes(line), stderr);
});

for (const [name, [program, options]] of Object.entries(CLIENTS)) {
  t.test(`${name} connects in silence, whatever Host * says`, options || {}, async (t) => {
    const path = (await must(laptop, `command -v ${program}`)).trim();
    const ssh = (...args) => laptop.spawn(["env", "-i", "DISPLAY=:9", path, "-F", config, ...args], { input: "" }).done;
    save(HOSTILE);
    const others = () => Promise.all(["work", "other"].map(async (host) => (await ssh("-TG", host)).stdout));
    const before = await others();
    t.match(before[0], /^user git$.*^port 2222$/ms);
    await install();
    t.same(await others(), before, "other hosts are as they were");

    save(readFileSync(config, "utf8").replace("CanonicalizeHostname no", "CanonicalizeHostname always"));
    const { code, stdout, stderr } = await ssh("LapTop.mesh", "echo hello");
    t.same({ code, stdout, stderr }, { code: 0, stdout: "hello\n", stderr: "" });
    t.notOk(existsSync(laptop.path("known")));
  });
}

t.test("a user that the config names for a machine is never ignored", needs("ssh"), async (t) => {
  const ssh = (host) => laptop.spawn(["ssh", "-F", config, host, "echo ran"], { input: "" }).done;
  save(`Host db.mesh\n  User carol\nhost x lap*.mesh # mine\n  user="carol"\nHost *\n  User nobody\n`);
  await install();
  t.match(await ssh("laptop.mesh"), { code: 255, stdout: /^$/, stderr: /carol/ });
  t.has(await ssh("local.mesh"), { code: 0, stdout: "ran\n" });
});

t.test("print is a whole config, in which a host name stays text", needs("ssh"), async (t) => {
  const printed = laptop.write("printed", await laptop.ok("ssh-config", "print"));
  const ssh = (...args) => laptop.spawn(["ssh", "-F", printed, ...args], { input: "" }).done;
  const { code, stderr } = await ssh("-o", "HostName=a;touch>ran;.mesh", "laptop.mesh", "true");
  t.same([code, existsSync(laptop.path("ran"))], [255, false]);
  t.match(stderr, 'No machine is known as "a;touch>ran;"');
});

t.test("doctor follows the set-up", async (t) => {
  t.match(checkInstallation(), { status: "ok", detail: "needs no set-up" });
  await install();
  t.match(checkInstallation(), { status: "ok", detail: "leads MACHINE.mesh" });
  save(`Host *\n${line}\n`);
  t.match(checkInstallation(), { status: "warn", detail: "above" });
  await install();
  t.equal(readFileSync(config, "utf8"), `${line}\nHost *\n`);

  save(readFileSync(included, "utf8").replace(/"node":".*?","script"/, '"node":"/old/node","script"'), {}, included);
  const { code, stdout } = await laptop.mesh("doctor");
  t.equal(code, 1);
  t.match(stdout, /^fail +ssh +.*\/old\/node, which is gone.\n.*mesh ssh-config install/m);
  await install();
  t.equal(checkInstallation().status, "ok");
  rmSync(included);
  t.match(checkInstallation(), { status: "fail", detail: "missing" });
});

t.test("the forms for Windows, which is not run here", async (t) => {
  const paths = { node: "C:\\Program Files\\node.exe", script: "C:\\m.cjs", knownHosts: "C:\\a b\\k", home: "C:\\5%" };
  const lines = configText(paths, "win32").split("\n  ");
  t.ok(lines.includes('ProxyCommand "C:/Program Files/node.exe" "C:/m.cjs" ssh-proxy "%h" --home "C:/5%%"'));
  t.ok(lines.includes('GlobalKnownHostsFile "C:/a b/k"'));
  t.equal(includeLine("C:\\Users\\a\\.ssh\\mesh_config", "win32"), "Include mesh_config");
});
