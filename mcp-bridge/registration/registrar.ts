/** Registering the bridge and its skill with the agent clients on this machine. */
import { errnoOf, MeshError, messageOf, type ErrorDetail } from "../../daemon/api/errors.js";
import { entryState, withEntry, withoutEntry, type EntryState } from "./client-file.js";
import { isPresent, knownClients, pickClient, thisHost, type Client } from "./clients.js";
import { diff } from "./diff.js";
import { entryFor, shellLine, thisBridge, type Bridge } from "./entry.js";
import { SERVER_NAME, type Table } from "./format.js";
import { removeSkill, skillFile, skillState, writeSkill } from "./skill.js";
import { readText, replaceText, writeAtomically } from "./user-file.js";

export interface Options {
  client?: string;
  dryRun?: boolean;
}

interface Subject {
  /** A client's id, or "skill". */
  id: string;
  name: string;
  file: string;
}

export interface Finding extends Subject {
  state: EntryState | "no_client" | "unreadable";
  error?: ErrorDetail;
}

export interface Change extends Subject {
  action: "added" | "updated" | "removed" | "unchanged" | "kept" | "failed";
  diff?: string[];
  backup?: string;
  error?: ErrorDetail;
}

export interface Outcome {
  ok: boolean;
  dryRun: boolean;
  changes: Change[];
}

type Result = Omit<Change, keyof Subject>;

/** Claude Code rewrites its file while it runs. */
const MAX_ATTEMPTS = 5;

export function describeBridge(): Bridge & { commandLine: string } {
  const bridge = thisBridge();
  return { ...bridge, commandLine: shellLine(bridge, process.platform) };
}

/** A whole settings file with only mesh in it. Desktop's form is the one that most other clients take. */
export function snippet(given = "claude-desktop"): { settings: Table; text: string } {
  const client = pickClient(knownClients(thisHost()), given);
  const settings = { [client.section]: { [SERVER_NAME]: entryFor(client, thisBridge()) } };
  return { settings, text: withEntry(client, thisBridge(), "") };
}

export function survey(): { clients: Finding[]; skills: Finding[] } {
  const clients = knownClients(thisHost());
  return {
    clients: clients.map(examineClient),
    skills: skillFolders(clients).map((folder) => examine(skillSubject(folder), () => skillState(folder))),
  };
}

export function install({ client: given, dryRun = false }: Options): Outcome {
  const all = knownClients(thisHost());
  const clients = given === undefined ? all.filter(isPresent) : [pickClient(all, given)];
  if (clients.length === 0) {
    throw new MeshError("registration_failed", "No agent client was found on this machine.", {
      suggestion: `Name one with --client (${all.map(({ id }) => id).join(", ")}), or paste the entry from: mesh mcp print`,
    });
  }
  const entries = clients.map((client) => attempt(client, () => register(client, dryRun)));
  const served = clients.filter((_, index) => entries[index]?.action !== "failed");
  const skills = skillFolders(served).map((folder) =>
    attempt(skillSubject(folder), () => {
      const state = skillState(folder);
      if (state === "current" || state === "foreign") return { action: state === "current" ? "unchanged" : "kept" };
      if (!dryRun) writeSkill(folder);
      return { action: state === "absent" ? "added" : "updated" };
    }),
  );
  return outcome([...entries, ...skills], dryRun);
}

export function uninstall({ client: given, dryRun = false }: Options): Outcome {
  const all = knownClients(thisHost());
  const clients = given === undefined ? all : [pickClient(all, given)];
  const entries = clients
    .filter((client) => given !== undefined || isPresent(client))
    .map((client) => attempt(client, () => unregister(client, dryRun)));
  // Several clients share one copy of the skill.
  const inUse = skillFolders(
    all.filter((client) => !clients.includes(client) && ["current", "outdated"].includes(examineClient(client).state)),
  );
  const skills = skillFolders(clients)
    .filter((folder) => !inUse.includes(folder))
    .map((folder) =>
      attempt(skillSubject(folder), () => {
        const state = skillState(folder);
        if (state === "absent" || state === "foreign") return { action: state === "absent" ? "unchanged" : "kept" };
        if (!dryRun) removeSkill(folder);
        return { action: "removed" };
      }),
    );
  return outcome([...entries, ...skills], dryRun);
}

function register(client: Client, dryRun: boolean): Result {
  return rewrite(client, dryRun, (text = "") => {
    const action = entryState(client, thisBridge(), text) === "absent" ? "added" : "updated";
    return [action, withEntry(client, thisBridge(), text)];
  });
}

function unregister(client: Client, dryRun: boolean): Result {
  return rewrite(client, dryRun, (text) => {
    const rest = text && withoutEntry(client, text);
    if (rest === text) return ["unchanged", text];
    // If nothing has changed since the install, the section or the file that it had to make goes too.
    const wasInstalledOn = (original: string): boolean =>
      entryState(client, thisBridge(), original) === "absent" && withEntry(client, thisBridge(), original) === text;
    try {
      const backup = readText(backupOf(client));
      if (backup !== undefined && wasInstalledOn(backup)) return ["removed", backup];
    } catch {
      // A damaged backup says nothing about the original.
    }
    return ["removed", wasInstalledOn("") ? undefined : rest];
  });
}

/** Undefined text stands for no file. */
function rewrite(
  client: Client,
  dryRun: boolean,
  plan: (text: string | undefined) => [Change["action"], string | undefined],
): Result {
  for (let count = 0; count < MAX_ATTEMPTS; count++) {
    const before = readText(client.file);
    const [action, after] = plan(before);
    if (after === before) return { action: "unchanged" };
    if (dryRun) return { action, diff: diff(before ?? "", after ?? "") };
    const needsBackup = before !== undefined && after !== undefined;
    if (needsBackup) writeAtomically(backupOf(client), before);
    if (replaceText(client.file, before, after)) return { action, backup: needsBackup ? backupOf(client) : undefined };
  }
  throw new Error(`${client.name} keeps rewriting it, and needs to be closed first`);
}

function backupOf({ file }: Client): string {
  return `${file}.mesh-backup`;
}

function examineClient(client: Client): Finding {
  return examine(client, () =>
    isPresent(client) ? entryState(client, thisBridge(), readText(client.file) ?? "") : "no_client",
  );
}

function examine({ id, name, file }: Subject, look: () => Finding["state"]): Finding {
  try {
    return { id, name, file, state: look() };
  } catch (error) {
    return { id, name, file, state: "unreadable", error: failure(`${file} cannot be used`, id, error) };
  }
}

/** One broken file does not hold up the others. */
function attempt({ id, name, file }: Subject, work: () => Result): Change {
  try {
    return { id, name, file, ...work() };
  } catch (error) {
    return { id, name, file, action: "failed", error: failure(`${file} was left alone`, id, error) };
  }
}

function failure(lead: string, id: string, error: unknown): ErrorDetail {
  const isDenied = ["EACCES", "EPERM", "EROFS"].includes(errnoOf(error) ?? "");
  const cause = isDenied ? `its permissions, or its folder's, forbid access (${errnoOf(error)})` : messageOf(error);
  const orPaste = id === "skill" ? "" : `, or paste the entry from: mesh mcp print --client ${id}`;
  const suggestion = `Mend that and try again${orPaste || "."}`;
  return new MeshError("registration_failed", `${lead}: ${cause.replace(/\.$/, "")}.`, { suggestion }).toJSON();
}

function skillFolders(clients: Client[]): string[] {
  return [...new Set(clients.flatMap(({ skillFolder }) => skillFolder ?? []))];
}

function skillSubject(folder: string): Subject {
  return { id: "skill", name: "Skill", file: skillFile(folder) };
}

function outcome(changes: Change[], dryRun: boolean): Outcome {
  return { ok: changes.every(({ action }) => action !== "failed"), dryRun, changes };
}
