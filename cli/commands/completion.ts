import { Argument, type Command } from "commander";
import { DaemonClient } from "../../daemon/client/client.js";
import { define } from "../arguments.js";
import { groupNames, machineNames } from "../machine-names.js";
import { print, write } from "../output.js";
import { parseCommandLine } from "../ssh/command-line.js";
import { terminalCandidates, terminalNames } from "../terminal/names.js";

/** Each asks mesh itself what may come next, so none goes out of date. With no answer, files are completed. */
const SCRIPTS: Record<string, string> = {
  bash: `_mesh() {
  # bash breaks words at : and @, so take whole words from the line, and answer with only the part that it replaces.
  local line=\${COMP_LINE:0:COMP_POINT} words
  read -ra words <<<"$line"
  [[ $line == *[[:space:]] ]] && words+=("")
  local IFS=$'\\n' current=\${words[\${#words[@]}-1]}
  COMPREPLY=($(mesh __complete -- "\${words[@]:1}" 2>/dev/null))
  COMPREPLY=("\${COMPREPLY[@]#"\${current%"$2"}"}")
  [[ \${COMPREPLY[0]} == *: ]] && compopt -o nospace 2>/dev/null
  return 0
}
complete -o default -F _mesh mesh
`,
  zsh: `_mesh() {
  local -a found
  found=(\${(f)"$(mesh __complete -- "\${(@)words[2,CURRENT]}" 2>/dev/null)"})
  compadd -S '' -- \${(M)found:#*:} || compadd -- $found || _files
}
compdef _mesh mesh
`,
  fish: `function __mesh_complete
  set -l current (commandline -ct)
  mesh __complete -- (commandline -opc)[2..] "$current" 2>/dev/null
end
complete -c mesh -a '(__mesh_complete)'
`,
};

/** The commands whose argument `machine` may be several. */
const TAKES_SEVERAL = ["mesh exec", "mesh status", "job ls"];

export function register(program: Command): void {
  define(
    program,
    "completion",
    "print a script that completes commands and machine names",
    "source <(mesh completion bash)",
  )
    .addArgument(new Argument("<shell>").choices(Object.keys(SCRIPTS)))
    .action((shell: string) => {
      write(process.stdout, SCRIPTS[shell] ?? "");
    });

  program.command("__complete [words...]", { hidden: true }).action(async (words: string[]) => {
    const current = words.pop() ?? "";
    const found = await candidates(program, words, current);
    print(...new Set(found.filter((candidate) => candidate.startsWith(current))));
  });
}

async function candidates(program: Command, words: string[], current: string): Promise<string[]> {
  if (words[0] === "ssh") return sshCandidates(words.slice(1), current);
  let command = program;
  let position = 0;
  let isValue = false;
  for (const word of words) {
    const subcommand: Command | undefined =
      position === 0 ? command.commands.find((other) => other.name() === word) : undefined;
    if (isValue) isValue = false;
    else if (word.startsWith("-"))
      isValue = command.options.some(({ long, short, required }) => required && [long, short].includes(word));
    else if (subcommand) command = subcommand;
    else position++;
  }
  if (isValue && command.name() === "shell" && ["-s", "--session"].includes(words.at(-1) ?? ""))
    return terminalNames(new DaemonClient());
  if (isValue) return command.options.find(({ long }) => long === words.at(-1))?.argChoices ?? [];
  if (current.startsWith("-")) return command.options.flatMap(({ long }) => long ?? []);
  const argument =
    command.registeredArguments[position] ?? command.registeredArguments.find(({ variadic }) => variadic);
  const subcommands =
    position === 0 ? command.commands.map((other) => other.name()).filter((name) => !name.startsWith("_")) : [];
  const parent = command.parent?.name();
  if (argument?.name() === "machines" || (position === 0 && TAKES_SEVERAL.includes(`${parent} ${command.name()}`)))
    return selectorCandidates(current);
  if (argument?.name() === "machine") return [...subcommands, ...(await machineNames())];
  if (argument?.name() === "id" && parent === "terminal") return terminalCandidates(new DaemonClient(), current);
  if (argument?.name() === "tags")
    return (await groupNames()).flatMap((name) => (name === "@all" ? [] : name.slice(1)));
  if (argument?.name() === "paths")
    return current === "" ? [] : (await selectorCandidates(current)).map((name) => `${name}:`);
  return [...subcommands, ...(argument?.argChoices ?? [])];
}

/** Completes the last of a list. */
async function selectorCandidates(current: string): Promise<string[]> {
  const earlier = current.slice(0, current.lastIndexOf(",") + 1);
  const names = current.startsWith("@", earlier.length) ? await groupNames() : await machineNames();
  return names.map((name) => earlier + name);
}

async function sshCandidates(words: string[], current: string): Promise<string[]> {
  const { destination, isCutShort } = parseCommandLine(words);
  const wantsMachine = isCutShort ? words.at(-1) === "-J" : destination === undefined;
  const user = current.slice(0, current.lastIndexOf("@") + 1);
  return wantsMachine ? (await machineNames()).map((name) => user + name) : [];
}
