import type { Command } from "commander";
import { meshHome } from "../../daemon/client/client.js";
import { setCurrent, thisProgram } from "../../daemon/control.js";
import { define, defineReport } from "../arguments.js";
import { report, say, warn, write } from "../output.js";
import { configText, currentPaths } from "../ssh/client-options.js";
import { sshArguments } from "../ssh/command-line.js";
import { runSsh } from "../ssh/run-ssh.js";
import { install, uninstall } from "../ssh/user-config.js";

export function register(program: Command): void {
  define(
    program,
    "ssh [words...]",
    "run the system's ssh over mesh, with no set-up",
    "mesh ssh -L 8888:localhost:8888 atlas",
  )
    .usage("[SSH'S OPTIONS] [USER@]MACHINE [COMMAND...]")
    .helpOption(false)
    .allowUnknownOption()
    .passThroughOptions()
    .action(async (_words: string[], _options: unknown, self: Command) => {
      // The parser drops a `--`, which means something to ssh.
      const words = process.argv.slice(process.argv.indexOf("ssh", 2) + 1);
      if (words[0] === undefined) self.error("error: missing required argument 'machine'");
      if (words[0] === "--help" || words[0] === "-h") self.help();
      await runSsh(sshArguments(words, currentPaths(thisProgram()), process.platform));
    });

  const config = define(
    program,
    "ssh-config",
    "let ssh, scp, git and editors reach every machine as MACHINE.mesh",
    "mesh ssh-config install",
  ).action(printConfig);

  define(config, "print", "print a whole config for ssh -F", "mesh ssh-config print > mesh.conf").action(printConfig);

  defineReport(config, "install", "add one Include at the top of ~/.ssh/config", "mesh ssh-config install").action(
    async () =>
      report(await install(), ({ file, changed, warnings }) => {
        say(`${changed ? "Set up" : "Already set up"} in ${file}. Reach any machine with: ssh MACHINE.mesh`);
        warn(warnings);
      }),
  );

  defineReport(config, "uninstall", "take it out again", "mesh ssh-config uninstall").action(async () =>
    report(await uninstall(), ({ file, changed }) =>
      say(changed ? `Took mesh out of ${file}.` : `${file} has nothing of mesh's.`),
    ),
  );
}

function printConfig(): void {
  setCurrent(meshHome());
  write(process.stdout, configText(currentPaths(), process.platform));
}
