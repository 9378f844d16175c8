/** A file's attributes as SFTP version 3 carries them. */
import type { Stats } from "node:fs";
import { portableMode } from "../../../platform/modes.js";
import type { Field, FieldReader } from "./packets.js";

const Has = { size: 1, owner: 2, mode: 4, times: 8 } as const;

export interface Attributes {
  size?: number;
  owner?: { uid: number; gid: number };
  mode?: number;
  /** In seconds. */
  times?: { accessed: number; modified: number };
}

export type FileFacts = Pick<Stats, "size" | "uid" | "gid" | "mode" | "nlink" | "atimeMs" | "mtimeMs">;

/** Attributes come last in every request, so extended ones are left unread. */
export function readAttributes(fields: FieldReader): Attributes {
  const flags = fields.uint32();
  return {
    size: flags & Has.size ? fields.uint64() : undefined,
    owner: flags & Has.owner ? { uid: fields.uint32(), gid: fields.uint32() } : undefined,
    mode: flags & Has.mode ? fields.uint32() & 0o7777 : undefined,
    times: flags & Has.times ? { accessed: fields.uint32(), modified: fields.uint32() } : undefined,
  };
}

export function attributeFields(facts: FileFacts): Field[] {
  const flags = Has.size | Has.owner | Has.mode | Has.times;
  return [
    flags,
    BigInt(facts.size),
    facts.uid,
    facts.gid,
    portableMode(facts.mode),
    seconds(facts.atimeMs),
    seconds(facts.mtimeMs),
  ];
}

function seconds(ms: number): number {
  return Math.floor(ms / 1000);
}

/** By the top four bits of a mode. */
const TYPE_LETTERS = "?pc?d?b?-?l?s???";
const HALF_YEAR_MS = 182.5 * 86_400_000;

/** What `ls -l` prints before a name. Many clients show it as it is, and some parse it. */
export function listingPrefix(facts: FileFacts, user: string, group: string): string {
  const modified = new Date(facts.mtimeMs);
  const [, month = "", day = "", year = "", time = ""] = modified.toString().split(" ");
  const age = Date.now() - facts.mtimeMs;
  const columns = [
    `${modeText(portableMode(facts.mode))} `,
    String(facts.nlink).padStart(3),
    user.padEnd(8),
    group.padEnd(8),
    String(facts.size).padStart(8),
    month,
    day.replace(/^0/, " "),
    age > -1000 && age < HALF_YEAR_MS ? time.slice(0, 5) : year.padStart(5),
  ];
  return `${columns.join(" ")} `;
}

function modeText(mode: number): string {
  const triple = (shift: number, specialBit: number, special: string): string => {
    const bits = mode >> shift;
    const execute = (mode & specialBit ? special : "-x").charAt(bits & 1);
    return (bits & 4 ? "r" : "-") + (bits & 2 ? "w" : "-") + execute;
  };
  const type = TYPE_LETTERS.charAt((mode >> 12) & 15);
  return type + triple(6, 0o4000, "Ss") + triple(3, 0o2000, "Ss") + triple(0, 0o1000, "Tt");
}
