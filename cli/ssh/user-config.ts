/** The Include line in the user's ssh config, and the file that it names. */
import { existsSync, mkdirSync, rmSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { errnoOf, MeshError, messageOf } from "../../daemon/base/errors.js";
import { setCurrent } from "../../daemon/control.js";
import type { Check } from "../../daemon/features/doctor/api.js";
import { lineEnding } from "../../mcp-bridge/registration/format.js";
import { readBytes, replaceBytes } from "../../mcp-bridge/registration/user-file.js";
import { configText, currentPaths, type Paths } from "./client-options.js";

const INCLUDED_NAME = "mesh_config";
const HEADER = "# Written by mesh ssh-config install, which replaces any edit.\n";
/** The user's file is handled as Latin-1, which keeps every byte. */
const BYTE_ORDER_MARK = "\xef\xbb\xbf";
const REINSTALL = "Run: mesh ssh-config install";

/** Kept in a comment of the included file. */
interface Installation extends Paths {
  /** Whether the user had no config before, so that `uninstall` leaves none. */
  madeConfig: boolean;
}

export interface Outcome {
  file: string;
  changed: boolean;
  warnings: string[];
}

const folder = (): string => join(homedir(), ".ssh");
const configFile = (): string => join(folder(), "config");
const includedFile = (): string => join(folder(), INCLUDED_NAME);

/**
 * Include takes a wildcard pattern, in which OpenSSH 9.9 and later expand % and $ and earlier ones do not. A ? stands
 * for such a character in all of them. On Windows only a path relative to .ssh suits every ssh there.
 */
export function includeLine(path: string, platform: NodeJS.Platform): string {
  return platform === "win32" ? `Include ${INCLUDED_NAME}` : `Include "${path.replace(/[%$"\\*[\r\n]/g, "?")}"`;
}

export async function install(): Promise<Outcome> {
  const file = configFile();
  const before = read(file);
  const installation = {
    ...currentPaths(),
    madeConfig: before === undefined || readInstallation()?.madeConfig === true,
  };
  setCurrent(installation.home);
  mkdirSync(folder(), { recursive: true, mode: 0o700 });
  // This goes first, so that a line added by hand to a read-only config works.
  const hasNewOptions = await replace(includedFile(), read(includedFile()), includedText(installation));
  const after = isIncludedFirst(before ?? "") ? before : withInclude(withoutInclude(before ?? ""));
  const byHand = `Or add this as its first line yourself: ${includeLine(includedFile(), process.platform)}`;
  const hasNewLine = await replace(file, before, after, byHand);
  const warning = markProblem(after ?? "");
  return { file, changed: hasNewOptions || hasNewLine, warnings: warning ? [`${warning.detail} ${warning.cure}`] : [] };
}

export async function uninstall(): Promise<Outcome> {
  const file = configFile();
  const before = read(file);
  const rest = before && withoutInclude(before);
  const after = rest === "" && readInstallation()?.madeConfig ? undefined : rest;
  const hadLine = await replace(file, before, after, "Or take out the Include line yourself.");
  const hadOptions = existsSync(includedFile());
  rmSync(includedFile(), { force: true });
  return { file, changed: hadLine || hadOptions, warnings: [] };
}

/** The state folder whose daemon ssh is told to use. */
export function installedHome(): string | undefined {
  return readInstallation()?.home;
}

/** For `mesh doctor`. */
export function checkInstallation(): Check {
  try {
    return { name: "ssh", ...examine() };
  } catch (error) {
    return { name: "ssh", status: "warn", detail: messageOf(error), cure: MeshError.from(error).suggestion };
  }
}

type Finding = Omit<Check, "name">;

function examine(): Finding {
  const file = configFile();
  const config = read(file) ?? "";
  const installed = readInstallation();
  const problem = (status: Check["status"], detail: string): Finding => ({ status, detail, cure: REINSTALL });
  if (withoutInclude(config) === config) {
    return installed
      ? problem("warn", `${file} has lost mesh's Include line.`)
      : { status: "ok", detail: "mesh ssh needs no set-up. For plain ssh, scp and editors: mesh ssh-config install" };
  }
  if (!installed) return problem("fail", `${includedFile()}, which ${file} includes, is missing or damaged.`);
  const { node, script, knownHosts, home } = installed;
  const gone = [node, script, knownHosts].find((path) => !existsSync(path));
  if (gone) return problem("fail", `ssh is told to use ${gone}, which is gone.`);
  if (!isIncludedFirst(config)) return problem("warn", `Options above mesh's Include in ${file} can override it.`);
  if (home !== currentPaths().home) return problem("warn", `ssh is told to use the daemon of ${home}, not this one.`);
  if (read(includedFile()) !== includedText({ ...installed, ...currentPaths() })) {
    return problem("warn", `${includedFile()} was edited, or written by another copy of mesh or Node.`);
  }
  return markProblem(config) ?? { status: "ok", detail: `${file} leads MACHINE.mesh to this daemon.` };
}

function markProblem(config: string): Finding | undefined {
  if (process.platform === "win32" || !config.startsWith(BYTE_ORDER_MARK)) return undefined;
  const detail = `${configFile()} starts with a byte-order mark, for which ssh on this system refuses the whole file.`;
  return { status: "fail", detail, cure: "Save it as UTF-8 without one." };
}

function includedText(installation: Installation): string {
  const options = configText({ ...installation, userConfig: configFile() }, process.platform);
  return asBytes(`${HEADER}# ${JSON.stringify(installation)}\n${options}`);
}

function readInstallation(): Installation | undefined {
  try {
    const [, record = ""] = /^# (\{.*)$/m.exec(readBytes(includedFile())?.toString() ?? "") ?? [];
    return JSON.parse(record) as Installation;
  } catch {
    return undefined;
  }
}

function splitMark(config: string): { mark: string; body: string } {
  const mark = config.startsWith(BYTE_ORDER_MARK) ? BYTE_ORDER_MARK : "";
  return { mark, body: config.slice(mark.length) };
}

function ownLine(): string {
  return asBytes(includeLine(includedFile(), process.platform));
}

function isOwnLine(line: string): boolean {
  return line.trim() === ownLine();
}

function withInclude(config: string): string {
  const { mark, body } = splitMark(config);
  // ssh does not take a lone CR for the end of a line.
  return mark + ownLine() + (lineEnding(body) === "\r\n" ? "\r\n" : "\n") + body;
}

function withoutInclude(config: string): string {
  const { mark, body } = splitMark(config);
  const kept = body.split(/(?<=\n)/).filter((line) => !isOwnLine(line));
  return mark + kept.join("");
}

/** A config that is shared between machines may have a line for each one's home folder. */
function isIncludedFirst(config: string): boolean {
  const lines = splitMark(config).body.split("\n");
  const index = lines.findIndex(isOwnLine);
  const isHarmless = (line: string): boolean => /^\s*(#|$)/.test(line) || line.includes(INCLUDED_NAME);
  return index >= 0 && lines.slice(0, index).every(isHarmless);
}

function asBytes(text: string): string {
  return Buffer.from(text).toString("latin1");
}

function read(path: string): string | undefined {
  let bytes: Buffer | undefined;
  try {
    bytes = readBytes(path);
  } catch (error) {
    throw failure(`Cannot read ${path}`, error);
  }
  if (!bytes?.includes(0)) return bytes?.toString("latin1");
  throw new MeshError("registration_failed", `${path} holds zero bytes, as UTF-16 does, which ssh cannot read.`, {
    suggestion: "Save it as UTF-8, and try again.",
  });
}

/** Returns whether there was anything to change. */
async function replace(path: string, before?: string, after?: string, alternative?: string): Promise<boolean> {
  if (before === after) return false;
  const bytes = (text?: string): Buffer | undefined => (text === undefined ? undefined : Buffer.from(text, "latin1"));
  const isDone = await replaceBytes(path, bytes(before), bytes(after)).catch((error: unknown) => {
    throw failure(`Cannot change ${path}`, error, alternative);
  });
  if (isDone) return true;
  throw new MeshError("file_changed", `${path} changed meanwhile, and was left as it is.`);
}

function failure(lead: string, error: unknown, alternative = ""): MeshError {
  const isDenied = ["EACCES", "EPERM", "EROFS"].includes(errnoOf(error) ?? "");
  const cause = isDenied ? `its permissions, or its folder's, forbid it (${errnoOf(error)})` : messageOf(error);
  const suggestion = `Mend that and try again. ${alternative}`.trim();
  return new MeshError("registration_failed", `${lead}: ${cause.replace(/\.$/, "")}.`, { suggestion });
}
