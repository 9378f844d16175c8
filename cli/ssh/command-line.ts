/** Turns the words of `mesh ssh` into those of ssh. */
import { splitDestination } from "../../daemon/base/destination.js";
import { MeshError } from "../../daemon/base/errors.js";
import { isSelector } from "../../daemon/base/selector.js";
import { clientOptions, commandWord, HOST_SUFFIX, UNSAFE_IN_HOST, type Paths } from "./client-options.js";

/** The letters of ssh's options that take a value. */
const TAKES_VALUE = "BbcDEeFIiJLlmOoPpQRSWw";

interface Option {
  flag: string;
  value?: string;
}

interface CommandLine {
  options: Option[];
  destination: string | undefined;
  command: string[];
  /** The last option lacks its value. */
  isCutShort: boolean;
}

/** As ssh does it: options may stand on either side of the destination, until `--` or the command's first word. */
export function parseCommandLine(words: string[]): CommandLine {
  const rest = [...words];
  const options: Option[] = [];
  let isCutShort = false;

  /** Returns whether it stopped at `--`. */
  function readOptions(): boolean {
    while (/^-./.test(rest[0] ?? "")) {
      const word = rest.shift() ?? "";
      if (word === "--") return true;
      const letters = [...word.slice(1)];
      while (letters.length > 0) {
        const letter = letters.shift() ?? "";
        const takesValue = TAKES_VALUE.includes(letter);
        const value = takesValue ? letters.splice(0).join("") || rest.shift() : undefined;
        isCutShort = takesValue && value === undefined;
        options.push({ flag: `-${letter}`, value });
      }
    }
    return false;
  }

  const hasEnded = readOptions();
  const destination = rest.shift();
  if (!hasEnded) readOptions();
  return { options, destination, command: rest, isCutShort };
}

/** The first hop is a machine of the mesh. With a jump host that is the jump host, and the rest are ordinary hosts. */
export function sshArguments(words: string[], paths: Paths, platform: NodeJS.Platform): string[] {
  const { options, destination, command, isCutShort } = parseCommandLine(words);
  // ssh itself answers -V or -Q, or says what is wrong.
  if (destination === undefined || isCutShort || options.some(({ flag }) => flag === "--")) return words;
  const kept = options.filter((option) => jumpHostsOf(option) === undefined).flatMap(wordsOf);
  const jumpHosts = options.map(jumpHostsOf).find((hosts) => hosts !== undefined) ?? "none";
  requireText(destination);
  if (jumpHosts === "none") {
    // Ours come last, so that the user's options and USER@ win.
    const ours = clientOptions(paths, platform).flatMap((option) => ["-o", option]);
    return [...kept, withSuffix(destination), ...ours, "--", ...command];
  }
  if (withSuffix(destination) === destination) {
    throw new MeshError("invalid_argument", `mesh finds its own way to ${destination}, and takes no jump host.`, {
      suggestion: "Leave out -J.",
    });
  }
  const configFile = options.filter(({ flag }) => flag === "-F").flatMap(wordsOf);
  return ["-o", jumpCommand(jumpHosts.split(","), configFile, paths, platform), ...kept, destination, "--", ...command];
}

/** What ssh makes of -J, with `mesh ssh` in the place of ssh. */
function jumpCommand(hops: string[], passedOn: string[], { node, script }: Paths, platform: NodeJS.Platform): string {
  const earlier = hops.length > 1 ? ["-J", hops.slice(0, -1).join()] : [];
  const last = hops.at(-1) ?? "";
  requireText(last);
  // Only the form of a URL carries a port.
  const host = /^(?!ssh:\/\/).*:\d+$/.test(last) ? `ssh://${last}` : last;
  const line = [node, script, "ssh", ...passedOn, ...earlier, host].map((word) => commandWord(word, platform));
  return `ProxyCommand ${line.join(" ")} -W "[%h]:%p"`;
}

function jumpHostsOf({ flag, value = "" }: Option): string | undefined {
  if (flag === "-J") return value;
  return flag === "-o" ? /^\s*ProxyJump[\s=]+"?([^\s"]+)/i.exec(value)?.[1] : undefined;
}

function wordsOf({ flag, value }: Option): string[] {
  return value === undefined ? [flag] : [flag, value];
}

function withSuffix(destination: string): string {
  const [, host = "", port = ""] = /^(ssh:\/\/.*?)((?::\d+)?\/?)$/.exec(destination) ?? ["", destination];
  return host.toLowerCase().endsWith(HOST_SUFFIX) ? destination : host + HOST_SUFFIX + port;
}

function requireText(destination: string): void {
  if (isSelector(destination)) {
    throw new MeshError("invalid_argument", `"${destination}" stands for several machines, and ssh takes only one.`, {
      suggestion: `To run a command on each: mesh exec ${destination} COMMAND`,
    });
  }
  const host = splitDestination(destination).machine;
  if (host !== "" && !UNSAFE_IN_HOST.test(host) && !destination.startsWith("-")) return;
  throw new MeshError("invalid_argument", `${JSON.stringify(destination)} does not name a machine.`, {
    suggestion: "See the names with: mesh ls",
  });
}
