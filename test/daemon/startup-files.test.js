import { execFileSync } from "node:child_process";
import { mkdirSync, rmSync } from "node:fs";
import t from "tap";
import { IN_PROCESS } from "../support/in-process.js";
import { Machine } from "../support/machine.js";
import { needs, needsLinux } from "../support/needs.js";

const pathOf = (program) => execFileSync("which", [program], { encoding: "utf8" }).trim();
const TOOL = ["#!/bin/sh\necho mine", { mode: 0o755 }];
const CHATTER = "echo chatter; echo noise >&2; cat";

/** Checks a command's exit code, stdout and stderr. */
async function gives(t, box, command, expected, options) {
  const { exitCode, stdout, stderr } = await box.exec("local", command, options);
  t.strictSame([exitCode, stdout, stderr], typeof expected === "string" ? [0, expected, ""] : expected, command);
}

async function shellWarnings(box) {
  const { checks } = await box.call("GET", "/v1/doctor");
  return checks.flatMap(({ name, detail }) => (name === "shell" ? detail : [])).join("\n");
}

const POSIX_FILE = `umask 077; ulimit -n 200; export PATH="$HOME/bin:$PATH" V=file; greet() { echo hi; }; . ./more; cd sub`;
for (const [shell, file, text] of [
  ["bash", ".bashrc", POSIX_FILE],
  ["zsh", ".zshenv", POSIX_FILE],
  [
    "fish",
    ".config/fish/config.fish",
    "umask 077; ulimit -n 200; set -x PATH ~/bin $PATH; set -x V file; function greet; echo hi; end; source more; cd sub",
  ],
]) {
  t.test(`${shell} reads ${file} before a command, quietly`, needs(shell), async (t) => {
    const box = new Machine(t, "box", { ...IN_PROCESS, env: { SHELL: pathOf(shell) } });
    box.write(file, `${CHATTER}\n${text}\nfalse\n`);
    box.write("more", shell === "fish" ? "function more; echo more; end" : "more() { echo more; }");
    box.write("bin/mine", ...TOOL);
    for (const folder of ["sub", "it's $here"]) mkdirSync(box.path(folder));
    await box.up();

    const command = "sh -c umask; ulimit -n; mine; greet; more; echo $V; pwd";
    const output = (value, folder) => `0077\n200\nmine\nhi\nmore\n${value}\n${box.path(folder)}\n`;
    await gives(t, box, `${command}; cat`, `${output("file", "sub")}input`, { stdin: "input" });
    const chosen = { cwd: "it's $here", env: { V: "a'$b", "not-a-name": "x" } };
    await gives(t, box, command, output("a'$b", "it's $here"), chosen);
    await gives(t, box, "echo $PATH", "/bin\n", { env: { PATH: "/bin" } });
    t.notMatch((await box.exec("local", "env", chosen)).stdout, /MESH_|BASH_ENV|ZDOTDIR/);
    await gives(t, box, "exit 7", [7, "", ""]);
    t.equal(await shellWarnings(box), "");

    const { jobId } = await box.call("POST", "/v1/machines/local/jobs", { command });
    await box.call("GET", `/v1/machines/local/jobs/${jobId}?waitSec=40`);
    t.equal((await box.call("GET", `/v1/machines/local/jobs/${jobId}/logs`)).content, output("file", "sub"));
  });
}

const box = await new Machine(t, "box", {
  ...IN_PROCESS,
  env: { LC_CTYPE: "UTF-8", LANG: "xx_XX.UTF-8", LC_TIME: "yy_YY" },
}).up();
box.write("bin/mine", ...TOOL);
t.beforeEach(() => [".bashrc", ".bash_profile"].forEach((name) => rmSync(box.path(name), { force: true })));

t.test("bash's options, aliases, name, line numbers and signals are those of ssh", needsLinux, async (t) => {
  box.write(".bashrc", "shopt -s expand_aliases extglob; set -uo pipefail; alias hi='echo alias'");
  await gives(t, box, "hi; echo @(bin); echo $0 $SHLVL $#; false | true", [1, "alias\nbin\nbash 1 0\n", ""]);
  await gives(t, box, "true\nno-such", [127, "", "bash: line 2: no-such: command not found\n"]);
  t.match(await box.exec("local", "sh -c 'kill $$'"), { exitCode: 143, signal: "SIGTERM", stderr: /^$/ });
  t.match(await box.mesh("exec", "-t", "local", "hi"), { code: 0, stdout: /alias/ });
});

for (const shell of ["zsh", "fish", "sh"]) {
  t.test(`a profile may end in exec ${shell}`, needs(shell), async (t) => {
    box.write(".bash_profile", `read answer; export PATH="$HOME/bin:$PATH" V="[$answer]"; exec ${shell} -l`);
    await gives(t, box, 'echo "$V"', "[]\n");
    box.write(".bash_profile", `export PATH="$HOME/bin:$PATH"; exec ${shell}`);
    await gives(t, box, "mine", "mine\n");
    t.equal(await shellWarnings(box), "");
  });
}

t.test("a file that never gets to the command is left out, and doctor says so", async (t) => {
  for (const ending of ["exec sh", "exit 0"]) {
    box.write(".bashrc", ending);
    await gives(t, box, "echo ran", "ran\n");
    t.match(await shellWarnings(box), /^Commands here run without ~\/.bashrc/);
  }
  box.write(".bashrc", "");
  box.write(".bash_profile", "exec true");
  t.match(await shellWarnings(box), /^Commands here get a basic environment/);
});

t.test("a locale that is not installed gives way to UTF-8", needsLinux, async (t) => {
  await gives(t, box, "printf é | wc -m", "1\n");
  for (const file of [".bash_profile", ".bashrc"]) {
    box.write(file, "export LC_ALL=zz_ZZ.UTF-8 LANG=zz_ZZ.UTF-8 LC_COLLATE=C");
    await gives(t, box, "printf é | wc -m; v=é; echo ${#v} $LC_COLLATE", "1\n1 C\n");
  }
});

t.test("a login variable that is not UTF-8 is left out, and doctor says so", needsLinux, async (t) => {
  box.write(".bash_profile", Buffer.from('export V=a\xf1o PATH="/a\xf1o:$HOME/bin:$PATH"', "latin1"));
  await gives(t, box, 'mine; echo "${V-unset}"', "mine\nunset\n");
  t.match(await shellWarnings(box), /sets V to bytes that are not UTF-8/);
});
