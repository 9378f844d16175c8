/** Turning what people type into values. */
import { InvalidArgumentError, Option, type Command } from "commander";
import { CAPABILITIES, DEFAULT_CAPABILITIES, type Capability } from "../daemon/base/capabilities.js";
import { exactTime } from "../daemon/base/text.js";
import { MAX_TIMEOUT_SEC, RECONNECT_SEC } from "../daemon/base/limits.js";
import { joinCommand, startsWithOption } from "./remote-command.js";

/** Adds a command, with the example that its help and its usage errors end on. */
export function define(parent: Command, usage: string, summary: string, example: string): Command {
  return parent
    .command(usage)
    .description(summary)
    .addHelpText("after", `\nExample:\n  ${example}`)
    .showHelpAfterError(`Example: ${example}\nAdd --help for more.`);
}

/** The same, for a command that reports. */
export function defineReport(parent: Command, usage: string, summary: string, example: string): Command {
  return define(parent, usage, summary, example).option("--json", "print the API's reply");
}

const UNITS: [RegExp, number][] = [
  [/^ms$/, 0.001],
  [/^(s|secs?|seconds?)?$/, 1],
  [/^(m|mins?|minutes?)$/, 60],
  [/^(h|hrs?|hours?)$/, 3600],
  [/^(d|days?)$/, 86_400],
];

/** In seconds, from `90`, `30s`, `1.5h`, `1h30m` or `8 minutes`. */
export function parseDuration(text: string): number {
  let seconds = 0;
  let lastScale: number | undefined;
  const rest = text
    .toLowerCase()
    .replace(/\s*(\d+(?:\.\d+)?|\.\d+)\s*([a-z]*)\s*/g, (part, amount: string, unit: string, at: number) => {
      // Seconds go unsaid only alone or after minutes: whoever types 1h30 or 1 000 means something else.
      const isClear = unit !== "" || (at + part.length === text.length && (at === 0 || lastScale === 60));
      lastScale = UNITS.find(([pattern]) => pattern.test(unit))?.[1];
      seconds += isClear ? Number(amount) * (lastScale ?? NaN) : NaN;
      return "";
    });
  if (rest === "" && seconds > 0 && Number.isFinite(seconds)) return seconds;
  throw new InvalidArgumentError("Give a length of time such as 30s, 8m or 1h30m.");
}

/** For a time that this process may have to keep itself, so that no daemon checks it. */
export function parseTimeout(text: string): number {
  const seconds = parseDuration(text);
  if (seconds <= MAX_TIMEOUT_SEC) return seconds;
  throw new InvalidArgumentError(`It must be at most ${exactTime(MAX_TIMEOUT_SEC * 1000)}.`);
}

/** `--reconnect`, whose value is a request's `reconnectSec`. The default is the daemon's. */
export function reconnectOption(defaultSec: number = RECONNECT_SEC.work): Option {
  const summary = `wait this long for a lost link, or 0 not to (default: ${exactTime(defaultSec * 1000)})`;
  return new Option("--reconnect <time>", summary).argParser((text) => {
    const seconds = /^\s*0+(\.0+)?\s*[smhd]?\s*$/i.test(text) ? 0 : parseDuration(text);
    if (seconds <= RECONNECT_SEC.max) return seconds;
    throw new InvalidArgumentError(`It must be at most ${exactTime(RECONNECT_SEC.max * 1000)}.`);
  });
}

export function predictOption(): Option {
  const summary = "in a terminal, show typing before its echo arrives; auto does so on slow links";
  return new Option("--predict <when>", summary).choices(["auto", "on", "off"]).default("auto");
}

export function parseCount(text: string): number {
  if (/^\d{1,15}$/.test(text.trim())) return Number(text);
  throw new InvalidArgumentError("Give a whole number.");
}

export function parseList(text: string, earlier: string[] = []): string[] {
  const words = text.match(/[^\s,]+/g);
  if (words) return [...earlier, ...words];
  throw new InvalidArgumentError("Give one or more, separated by commas.");
}

export function parseCapabilities(text: string): Capability[] {
  const groups: Record<string, readonly Capability[]> = {
    default: DEFAULT_CAPABILITIES,
    none: [],
    files: ["files.read", "files.write"],
  };
  const words = text.toLowerCase().match(/[^\s,]+/g) ?? [""];
  return words.flatMap((word) => {
    const found = Object.hasOwn(groups, word) ? groups[word] : CAPABILITIES.find((name) => name === word);
    if (found) return found;
    throw new InvalidArgumentError(
      `"${word}" is not a capability. Choose from ${CAPABILITIES.join(", ")}, default or none.`,
    );
  });
}

export function collect(value: string, earlier: string[] = []): string[] {
  return [...earlier, value];
}

export function collectVariable(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, name, value = ""] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (name === undefined) throw new InvalidArgumentError("Give it as NAME=VALUE.");
  return { ...earlier, [name]: value };
}

export function commandLine(words: string[], command: Command): string {
  if (startsWithOption(words)) command.error(`error: options go before the machine; '${words[0]}' comes after it`);
  const line = joinCommand(words);
  return line === "" ? command.error("error: missing required argument 'command'") : line;
}
