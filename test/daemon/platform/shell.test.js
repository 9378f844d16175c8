import { spawnSync } from "node:child_process";
import t from "tap";
import { baseEnvironment } from "../../../dist/daemon/platform/login-env.js";
import { parseProcStat, stampCommand } from "../../../dist/daemon/platform/processes.js";
import { defaultShell, shellInvocation } from "../../../dist/daemon/platform/shell.js";
import { checkPlatform } from "../../../dist/daemon/platform/support.js";
import { Machine } from "../../support/machine.js";
import { needs } from "../../support/needs.js";

const account = { home: "/h", user: "u", shell: "/bin/zsh" };

t.test("Windows gets PowerShell, with the command out of reach of any quoting", async (t) => {
  const shell = defaultShell("win32", { SystemRoot: "D:\\Win", SHELL: "/usr/bin/bash" }, null);
  t.equal(shell, "D:\\Win\\System32\\WindowsPowerShell\\v1.0\\powershell.exe");
  const command = `echo "é" 'b' \`c %PATH%`;
  const script = shellInvocation("win32", shell, command).args.at(-1);
  t.notMatch(script, /["%\n]/);
  t.ok(
    Buffer.from(/FromBase64String\('(.*?)'\)/.exec(script)[1], "base64")
      .toString()
      .startsWith(`${command}\n`),
  );
  t.strictSame(baseEnvironment("win32", { Path: "C:\\bin", AWS_SECRET: "x" }, account), {
    Path: "C:\\bin",
    PYTHONUTF8: "1",
  });
});

const hasPwsh = spawnSync("pwsh", ["-Version"]).status === 0;
t.test(
  "the Windows script gives true exit codes",
  { skip: !hasPwsh && "optional: needs PowerShell 7 on the PATH" },
  async (t) => {
    for (const [command, status, stdout = ""] of [
      ["'héllo 😀'", 0, "héllo 😀\n"],
      ["sh -c 'exit 42'", 42],
      ["exit 7", 7],
      ["sh -c 'exit 3'; 'went on' # a comment", 0, "went on\n"],
      ["Get-Item /no/such", 1],
      ["throw 'no'", 1],
      ["no-such-program", 127],
      ["if (", 1],
    ]) {
      const { program, args } = shellInvocation("win32", "pwsh", command);
      const result = spawnSync(program, args, { encoding: "utf8" });
      t.strictSame([result.status, result.stdout], [status, stdout], command);
    }
  },
);

t.test("macOS gets a UTF-8 locale that it has", async (t) => {
  t.match(baseEnvironment("darwin", { LC_ALL: "C" }, account), { LANG: "en_US.UTF-8", LC_ALL: undefined, HOME: "/h" });
  t.equal(baseEnvironment("darwin", { LANG: "de_DE.UTF-8" }, account).LANG, "de_DE.UTF-8");
  t.strictSame(stampCommand("darwin", 7), ["/bin/ps", ["-o", "lstart=", "-p", "7"]]);
});

t.test("a process's name cannot confuse its start time", async (t) => {
  const stat = `7 (a) Z (b) S 1 2 3 ${"0 ".repeat(15)}999 0`;
  t.strictSame(parseProcStat(stat), { isDead: false, parent: 1, group: 2, session: 3, startTicks: "999" });
});

t.test("an unsupported platform is named", async (t) => {
  t.throws(() => checkPlatform("darwin", "x64"), /cannot run on darwin x64/);
  t.doesNotThrow(() => checkPlatform("win32", "arm64"));
});

for (const [shell, profile, text] of [
  ["sh", ".profile", "echo hi; export FROM=profile"],
  ["zsh", ".zprofile", "echo hi; export FROM=profile"],
  ["fish", ".config/fish/config.fish", "echo hi; set -x FROM profile"],
]) {
  t.test(`the profile of ${shell} is read`, needs(shell), async (t) => {
    const box = new Machine(t, "box", {
      env: { SHELL: spawnSync("which", [shell], { encoding: "utf8" }).stdout.trim() },
    });
    box.write(profile, text);
    t.match(await (await box.up()).exec("local", "echo $FROM"), { stdout: /^profile\n$/, stderr: /^$/ });
  });
}
