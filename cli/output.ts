/** Data goes to stdout and messages to stderr. All text is escaped, since much of it comes from peers. */
import { errnoOf, MeshError } from "../daemon/base/errors.js";
import { escapeCharacter, printable } from "../daemon/base/text.js";

let isJsonMode = false;

export function setJsonMode(isOn: boolean): void {
  isJsonMode = isOn;
}

/** Each argument is one line. */
export function say(...lines: (string | false | undefined)[]): void {
  for (const line of lines) if (typeof line === "string") write(process.stderr, `${printable(line)}\n`);
}

export function print(...lines: string[]): void {
  for (const line of lines) write(process.stdout, `${printable(line)}\n`);
}

export function warn(warnings: readonly string[]): void {
  say(...warnings.map((warning) => `Warning: ${warning}`));
}

export function printJson(value: unknown, indent = 2): void {
  // JSON itself escapes only the lowest control characters.
  write(
    process.stdout,
    `${JSON.stringify(value, null, indent).replace(/[\x7f-\x9f\p{Bidi_Control}]/gu, escapeCharacter)}\n`,
  );
}

/** Prints the API's reply under --json, and otherwise lets `describe` put it into words. */
export function report<Reply>(reply: Reply, describe: (reply: Reply) => void): void {
  if (isJsonMode) printJson(reply);
  else describe(reply);
}

export function printTable(header: string[], rows: string[][]): void {
  const cells = [header, ...rows].map((row) => row.map(printable));
  const widths = header.map((_, column) => cells.reduce((most, row) => Math.max(most, row[column]?.length ?? 0), 0));
  for (const row of cells) {
    const padded = row.map((cell, column) => cell.padEnd(widths[column] ?? 0));
    print(padded.join("  ").trimEnd());
  }
}

export function reportFailure(error: unknown, exitCode: number): number {
  const failure = MeshError.from(error);
  if (isJsonMode) printJson({ error: failure });
  say(`mesh: ${failure.message}`, failure.suggestion);
  return exitCode;
}

/** As a program killed by SIGPIPE would, which Node ignores. */
export function exitOnClosedPipe(error: Error): void {
  if (errnoOf(error) === "EPIPE" || errnoOf(error) === "ECONNRESET") process.exit(141);
  process.stderr.write(`mesh: cannot write the output: ${error.message}\n`, () => process.exit(255));
}

export function write(stream: NodeJS.WriteStream, data: string | Buffer): boolean {
  if (!stream.listeners("error").includes(exitOnClosedPipe)) stream.on("error", exitOnClosedPipe);
  return stream.write(data);
}
