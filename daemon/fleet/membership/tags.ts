import type { MachineId } from "../../../certs/identity.js";
import { MAX_TAG_CHARS, MAX_TAGS, TAG_PATTERN, type SignedRecord } from "../../../certs/records.js";
import { foldName } from "../../../certs/roster.js";
import { MeshError } from "../../base/errors.js";
import type { Trust } from "./trust.js";

/** Tags as people type them: in any letter case, and with or without the @. */
export function parseTags(typed: readonly string[] = []): string[] {
  const tags = [...new Set(typed.map(parseTag))];
  requireRoom(tags.length);
  return tags;
}

function parseTag(typed: string): string {
  const tag = foldName(typed.trim().replace(/^@/, ""));
  if (tag === "all") {
    throw new MeshError("invalid_argument", "@all always means every machine of the fleet, so it cannot be a tag.");
  }
  if (tag.length <= MAX_TAG_CHARS && TAG_PATTERN.test(tag)) return tag;
  throw new MeshError("invalid_argument", `${JSON.stringify(typed)} cannot be a tag.`, {
    suggestion: `Use up to ${MAX_TAG_CHARS} letters, digits, dots, dashes and underscores, such as gpu.`,
  });
}

/** The records that make this change. There is none for what is so already, since a roster keeps every record. */
export function signTags(trust: Trust, id: MachineId, add: string[], remove: string[] = []): SignedRecord[] {
  const both = add.find((tag) => remove.includes(tag));
  if (both) throw new MeshError("invalid_argument", `The tag ${both} cannot be both added and removed.`);
  const present = trust.roster.machines.get(id)?.tags ?? [];
  const added = add.filter((tag) => !present.includes(tag));
  const removed = remove.filter((tag) => present.includes(tag));
  if (added.length > 0) requireRoom(present.length + added.length - removed.length);
  return [
    ...(added.length > 0 ? [trust.sign(id, { kind: "tag", tags: added })] : []),
    ...(removed.length > 0 ? [trust.sign(id, { kind: "untag", tags: removed })] : []),
  ];
}

function requireRoom(count: number): void {
  if (count <= MAX_TAGS) return;
  throw new MeshError("invalid_argument", `A machine can have at most ${MAX_TAGS} tags.`, {
    suggestion: "Take some away with: mesh untag MACHINE TAG",
  });
}
