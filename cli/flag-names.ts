/** Which flag of a command fills which field of its request. */
import type { Command } from "commander";

/** The rest are their flag with a unit, an "Id" or a plural added. */
const OPTIONS = new Map([
  ["name", "session"],
  ["nativeTools", "tools"],
  ["resumeProviderSession", "providerSession"],
]);
const ARGUMENTS = new Map([
  ["sourcePaths", "SOURCE"],
  ["destPath", "DEST"],
]);

/** In the form, long or short, that is among `args`. */
export function flagFor(command: Command, args: string[], field: string): string | undefined {
  const names = [field, OPTIONS.get(field), field.replace(/(Secs?|Ms|Bytes|Index|Id|s)$/, "")];
  const { long, short } = command.options.find((option) => names.includes(option.attributeName())) ?? {};
  if (!long) return ARGUMENTS.get(field);
  return short && !args.some((word) => word.startsWith(long)) ? short : long;
}
