/** Registering the bridge and its skill with the agent clients on this machine. */
import { rm } from "node:fs/promises";
import { errnoOf, MeshError, messageOf, orUndefined, type ErrorDetail } from "../../daemon/base/errors.js";
import { entryState, ownEntry, withEntry, withoutEntry, type EntryState } from "./client-file.js";
import { isPresent, knownClients, pickClient, thisHost, type Client } from "./clients.js";
import { diff } from "./diff.js";
import { entryFor, homeOf, shellLine, thisBridge, wordsOf, type Bridge } from "./entry.js";
import { SERVER_NAME, type Table } from "./format.js";
import { removeSkill, skillFile, skillState, writeSkill } from "./skill.js";
import { readText, replaceText, writeText } from "./user-file.js";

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

export function inspect(): { clients: Finding[]; skills: Finding[] } {
  const clients = knownClients(thisHost());
  return {
    clients: clients.map(examineClient),
    skills: skillFolders(clients).map((folder) => examine(skillSubject(folder), () => skillState(folder))),
  };
}

/** The clients whose entry starts a bridge to the daemon of `home`, and the words that each runs. */
export function registeredBridges(home: string): { id: string; name: string; words: string[] }[] {
  return knownClients(thisHost()).flatMap((client) => {
    const entry = orUndefined(() => ownEntry(client, readText(client.file) ?? ""));
    return entry && homeOf(entry) === home ? { id: client.id, name: client.name, words: wordsOf(entry) } : [];
  });
}

export async function install({ client: given, dryRun = false }: Options): Promise<Outcome> {
  const all = knownClients(thisHost());
  const clients = given === undefined ? all.filter(isPresent) : [pickClient(all, given)];
  if (clients.length === 0) {
    throw new MeshError("registration_failed", "No agent client was found on this machine.", {
      suggestion: `Name one with --client (${all.map(({ id }) => id).join(", ")}), or paste the entry from: mesh mcp print`,
    });
  }
  const entries = await attemptEach(clients, (client) => register(client, dryRun));
  const served = clients.filter((_, index) => entries[index]?.action !== "failed");
  const skills = await attemptEach(skillFolders(served).map(skillSubject), async ({ folder }) => {
    const state = skillState(folder);
    if (state === "current" || state === "foreign") return { action: state === "current" ? "unchanged" : "kept" };
    if (!dryRun) await writeSkill(folder);
    return { action: state === "absent" ? "added" : "updated" };
  });
  return outcome([...entries, ...skills], dryRun);
}

export async function uninstall({ client: given, dryRun = false }: Options): Promise<Outcome> {
  const all = knownClients(thisHost());
  const clients = given === undefined ? all : [pickClient(all, given)];
  const present = clients.filter((client) => given !== undefined || isPresent(client));
  const entries = await attemptEach(present, (client) => unregister(client, dryRun));
  // Several clients share one copy of the skill.
  const inUse = skillFolders(
    all.filter((client) => !clients.includes(client) && ["current", "outdated"].includes(examineClient(client).state)),
  );
  const unused = skillFolders(clients).filter((folder) => !inUse.includes(folder));
  const skills = await attemptEach(unused.map(skillSubject), ({ folder }) => {
    const state = skillState(folder);
    if (state === "absent" || state === "foreign") return { action: state === "absent" ? "unchanged" : "kept" };
    if (!dryRun) removeSkill(folder);
    return { action: "removed" };
  });
  return outcome([...entries, ...skills], dryRun);
}

function register(client: Client, dryRun: boolean): Promise<Result> {
  return rewrite(client, dryRun, (text = "") => {
    const action = entryState(client, thisBridge(), text) === "absent" ? "added" : "updated";
    return [action, withEntry(client, thisBridge(), text)];
  });
}

function unregister(client: Client, dryRun: boolean): Promise<Result> {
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
async function rewrite(
  client: Client,
  dryRun: boolean,
  plan: (text: string | undefined) => [Change["action"], string | undefined],
): Promise<Result> {
  for (let count = 0; count < MAX_ATTEMPTS; count++) {
    const before = readText(client.file);
    const [action, after] = plan(before);
    if (after === before) return { action: "unchanged" };
    if (dryRun) return { action, diff: diff(before ?? "", after ?? "") };
    const needsBackup = before !== undefined && after !== undefined;
    if (needsBackup) {
      // A new file is private, whatever became of an earlier backup.
      await rm(backupOf(client), { force: true });
      await writeText(backupOf(client), before);
    }
    if (await replaceText(client.file, before, after))
      return { action, backup: needsBackup ? backupOf(client) : undefined };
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
async function attemptEach<S extends Subject>(
  subjects: S[],
  work: (subject: S) => Result | Promise<Result>,
): Promise<Change[]> {
  const changes: Change[] = [];
  for (const subject of subjects) {
    const { id, name, file } = subject;
    try {
      changes.push({ id, name, file, ...(await work(subject)) });
    } catch (error) {
      // A write in place that failed half way says itself what became of the file.
      const isPartial = error instanceof MeshError && error.is("disk_full", "io_failed");
      const detail = isPartial ? error.toJSON() : failure(`${file} was left alone`, id, error);
      changes.push({ id, name, file, action: "failed", error: detail });
    }
  }
  return changes;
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

function skillSubject(folder: string): Subject & { folder: string } {
  return { id: "skill", name: "Skill", file: skillFile(folder), folder };
}

function outcome(changes: Change[], dryRun: boolean): Outcome {
  return { ok: changes.every(({ action }) => action !== "failed"), dryRun, changes };
}
