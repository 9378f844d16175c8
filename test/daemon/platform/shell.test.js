import { spawnSync } from "node:child_process";
import t from "tap";
import { baseEnvironment } from "../../../dist/daemon/platform/login-env.js";
import { parseProcStat } from "../../../dist/daemon/platform/processes.js";
import { defaultShell, shellInvocation } from "../../../dist/daemon/platform/shell.js";
import { checkPlatform } from "../../../dist/daemon/platform/support.js";
import { Machine } from "../../support/machine.js";
import { needs } from "../../support/needs.js";

const account = { home: "/h", user: "u", shell: "/bin/zsh" };

t.test("Windows gets PowerShell, with the command out of reach of any quoting", async (t) => {
  const shell = defaultShell("win32", { SystemRoot: "D:\\Win", SHELL: "/usr/bin/bash" }, null);
  t.equal(shell, "D:\\Win\\System32\\WindowsPowerShell\\v1.0\\powershell.exe");
  const command = `echo "é" 'b' \`c %PATH%`;
  const { args, variables } = shellInvocation("win32", shell, command);
  t.notMatch(args.at(-1), /["%\n]/);
  t.ok(variables.MESH_COMMAND_0.startsWith(`${command}\n`));
  t.strictSame(baseEnvironment("win32", { Path: "C:\\bin", AWS_SECRET: "x", PSModulePath: "7" }, account), {
    Path: "C:\\bin",
    PYTHONUTF8: "1",
  });
});

t.test("macOS gets a UTF-8 locale that it has", async (t) => {
  t.match(baseEnvironment("darwin", { LC_ALL: "C" }, account), { LANG: "en_US.UTF-8", LC_ALL: undefined, HOME: "/h" });
  t.equal(baseEnvironment("darwin", { LANG: "de_DE.UTF-8" }, account).LANG, "de_DE.UTF-8");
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
