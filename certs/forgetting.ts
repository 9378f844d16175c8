/**
 * Ephemeral machines come and go without end, so the roster drops the records of those that have gone. Their issuer signs a
 * `forget` record, which voids its ephemeral admissions in some ranges of `seq`. A void admission is never accepted again,
 * so the removal that it needed can go too. Nothing else rests on it, because an ephemeral machine can sign only its own
 * leaving. A `forget` replaces an earlier one only if it covers it, or a stolen key could bring back a removed machine.
 */
import type { MachineId } from "./identity.js";
import { groupBy, ofKind, type Of } from "./record-lists.js";
import { MAX_RANGES, type RosterRecord } from "./records.js";

type Admission = Of<"admit">;
type Forget = Of<"forget">;

/** Machines that have gone are forgotten this many at a time, since release 0.3.0 keeps every `forget` record. */
const BATCH = 4;

export function isEphemeral(record: RosterRecord): record is Admission & { ephemeral: string } {
  return record.kind === "admit" && record.role === "worker" && record.ephemeral !== undefined;
}

/** `records` without those that the `forget` records among `accepted` have made needless. */
export function withoutForgotten(records: RosterRecord[], accepted: readonly RosterRecord[]): RosterRecord[] {
  const latest = latestForgets(accepted);
  if (latest.size === 0) return records;
  const admissions = ofKind([...accepted, ...records], "admit");
  const voided = voidAmong(admissions, ofKind(accepted, "forget"));
  const isVoid = ({ id }: RosterRecord): boolean => voided.has(id);
  const forgotten = new Set(admissions.filter(isVoid).map(({ subject }) => subject));
  // Otherwise a member could undo a removal, by admitting that key as ephemeral and forgetting it.
  for (const admission of admissions) if (!isVoid(admission)) forgotten.delete(admission.subject);
  return records.filter((record) => {
    if (record.kind === "forget") return !replaces(latest.get(record.signer) ?? record, record);
    return !isVoid(record) && !forgotten.has(record.subject);
  });
}

/** The ranges for a new `forget` record of `issuer`, once enough of its ephemeral machines have gone. */
export function rangesToForget(
  records: readonly RosterRecord[],
  issuer: MachineId,
  hasGone: (admission: Admission) => boolean,
): Forget["ranges"] | undefined {
  const own = records.filter(isEphemeral).filter(({ signer }) => signer === issuer);
  const gone = own.filter(hasGone).map(({ seq }) => seq);
  if (gone.length < BATCH) return undefined;
  const staying = own.filter((admission) => !hasGone(admission)).map(({ seq }) => seq);
  const earlier = latestForgets(records).get(issuer)?.ranges ?? [];

  let ranges = earlier;
  for (const seq of gone.filter((seq) => !staying.includes(seq))) {
    const joined = joinRanges([...ranges, [seq, seq]], staying);
    if (joined.length <= MAX_RANGES) ranges = joined;
  }
  return ranges === earlier ? undefined : ranges;
}

/** Joins neighbours, unless one of `staying` lies between them. */
function joinRanges(ranges: Forget["ranges"], staying: number[]): Forget["ranges"] {
  const joined: Forget["ranges"] = [];
  for (const [from, to] of ranges.sort(([a], [b]) => a - b)) {
    const last = joined.at(-1);
    if (last && !staying.some((seq) => seq > last[1] && seq < from)) last[1] = Math.max(last[1], to);
    else joined.push([from, to]);
  }
  return joined;
}

/** The ids of the void ones. It walks both lists in order, since a hostile signer can make them long. */
function voidAmong(admissions: Admission[], forgets: Forget[]): Set<string> {
  const voided = new Set<string>();
  const bySigner = groupBy(admissions.filter(isEphemeral), ({ signer }) => signer);
  for (const [signer, signed] of groupBy(forgets, (record) => record.signer)) {
    const unmet = (bySigner.get(signer) ?? []).sort((a, b) => b.seq - a.seq);
    for (const [from, to] of signed.flatMap(({ ranges }) => ranges).sort(([a], [b]) => a - b)) {
      for (let next = unmet.at(-1); next && next.seq <= to; next = unmet.at(-1)) {
        if (next.seq >= from) voided.add(next.id);
        unmet.pop();
      }
    }
  }
  return voided;
}

function latestForgets(records: readonly RosterRecord[]): Map<MachineId, Forget> {
  const latest = new Map<MachineId, Forget>();
  for (const record of records) {
    if (record.kind !== "forget") continue;
    const other = latest.get(record.signer);
    if (!other || isLater(record, other)) latest.set(record.signer, record);
  }
  return latest;
}

function isLater(a: RosterRecord, b: RosterRecord): boolean {
  return a.seq > b.seq || (a.seq === b.seq && a.id > b.id);
}

function replaces(a: Forget, b: Forget): boolean {
  return isLater(a, b) && b.ranges.every(([from, to]) => a.ranges.some(([start, end]) => start <= from && to <= end));
}
