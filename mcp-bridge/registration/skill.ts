/** The copies of the skill. A receipt beside each tells ours from one that the user wrote or edited. */
import { createHash } from "node:crypto";
import { lstatSync, readdirSync, readFileSync, rmdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { EntryState } from "./client-file.js";
import { readText, writeText } from "./user-file.js";

const SOURCE = new URL("../../../mcp-bridge/skill/SKILL.md", import.meta.url);
const RECEIPT = ".installed-by-mesh";

export function skillFile(folder: string): string {
  return join(folder, "SKILL.md");
}

export function skillState(folder: string): EntryState {
  const text = readText(skillFile(folder));
  if (text === undefined) return "absent";
  if (readText(join(folder, RECEIPT)) !== digest(text)) return "foreign";
  return text === readFileSync(SOURCE, "utf8") ? "current" : "outdated";
}

export async function writeSkill(folder: string): Promise<void> {
  const text = readFileSync(SOURCE, "utf8");
  await writeText(join(folder, RECEIPT), digest(text));
  await writeText(skillFile(folder), text);
}

export function removeSkill(folder: string): void {
  rmSync(skillFile(folder));
  rmSync(join(folder, RECEIPT));
  if (lstatSync(folder).isDirectory() && readdirSync(folder).length === 0) rmdirSync(folder);
}

function digest(text: string): string {
  return `${createHash("sha256").update(text).digest("hex")}\n`;
}
