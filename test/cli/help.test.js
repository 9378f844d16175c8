import t from "tap";
import { buildProgram } from "../../dist/cli/program.js";
import { startFleet } from "../support/machine.js";
import { needs } from "../support/needs.js";
import { sitDown } from "../support/tmux.js";

const { laptop } = await startFleet(t, ["laptop", "atlas"], { inProcess: true });
const visible = (command) => command.commands.filter((child) => !child.name().startsWith("_"));

t.test("the help fits a screen and names every command, and each has an example", async (t) => {
  const program = await buildProgram();
  const help = await laptop.ok("--help");
  t.ok(help.split("\n").length < 24 && help.split("\n").every((line) => line.length <= 80));
  t.strictSame(
    visible(program)
      .map((command) => command.name())
      .filter((name) => !new RegExp(`(mesh|also:|,) ${name}\\b`).test(help)),
    [],
  );
  for (const command of visible(program).flatMap((parent) => [parent, ...visible(parent)])) {
    let text = "";
    command.configureOutput({ writeOut: (piece) => (text += piece) }).outputHelp();
    t.match(text, /\nExample:\n {2}.*mesh /, command.name());
  }
});

t.test("slips and closed pipes", async (t) => {
  t.match(await laptop.mesh("invte"), { code: 2, stderr: /Did you mean invite/ });
  t.match(await laptop.mesh("job", "strat"), { code: 2, stderr: /Did you mean start/ });
  t.match(await laptop.mesh("login", "atlas"), { code: 2, stderr: /mesh --help/ });
  t.match(await laptop.mesh("up", "laptop"), { code: 2, stderr: /^Example: mesh up --name laptop$/m });
  t.match(await laptop.mesh("agent", "close", "atlas"), { code: 2, stderr: /give --all$/m });
  for (const command of ["ls", "--help", "audit --json"])
    t.equal((await laptop.sh(`mesh ${command} | true`)).stderr, "", command);
  t.notOk((await laptop.sh("NO_COLOR=1 mesh ls; mesh doctor; mesh status")).stdout.includes("\x1b"));
});

for (const [shell, setUp] of [
  ["bash --norc", "source <(mesh completion bash)"],
  ["zsh -f", "autoload compinit; compinit -u -D; source <(mesh completion zsh)"],
  ["fish --no-config", "mesh completion fish | source"],
]) {
  t.test(`${shell.split(" ")[0]} completes commands and machines`, needs("tmux", shell.split(" ")[0]), async (t) => {
    const seat = await sitDown(t, laptop);
    await seat.enter(`exec ${shell}`);
    await seat.enter(`${setUp}; echo re''ady`);
    await seat.shows(/^ready/m);
    await seat.type("mesh job star\t");
    await seat.shows(/mesh job start ?$/m);
    await seat.type("--name x at\t");
    t.ok(await seat.shows(/mesh job start --name x atlas/));
    await seat.keys("C-u");
    await seat.type("mesh exec atlas,@a\t");
    t.ok(await seat.shows(/mesh exec atlas,@all/), "a word that bash breaks in two");
  });
}

t.test("an option after the machine is not sent to its shell", async (t) => {
  for (const line of ["exec atlas -t top", "exec -n atlas --cwd /tmp pwd", "job start atlas --name x true"])
    t.match(await laptop.mesh(...line.split(" ")), { code: 2, stderr: /options go before the machine/ }, line);
  t.equal(await laptop.ok("exec", "atlas", "--", "echo", "-t"), "-t");
});
