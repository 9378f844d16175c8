import { readFile } from "node:fs/promises";

export interface Accounts {
  users: Map<number, string>;
  groups: Map<number, string>;
}

/** Node cannot ask a directory service, so accounts that only such a service knows are shown by number. */
export async function readAccounts(ownName: string): Promise<Accounts> {
  const users = await namesIn("/etc/passwd");
  users.set(process.getuid?.() ?? 0, ownName);
  return { users, groups: await namesIn("/etc/group") };
}

async function namesIn(file: string): Promise<Map<number, string>> {
  const text = await readFile(file, "utf8").catch(() => "");
  const lines = [...text.matchAll(/^([^#:\n]{1,64}):[^:\n]*:(\d+):/gm)];
  // The first name of an id counts.
  return new Map(lines.reverse().map(([, name = "", id]) => [Number(id), name]));
}
