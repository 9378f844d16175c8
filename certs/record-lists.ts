/** Finding things in a list of roster records. */
import type { MachineId } from "./identity.js";
import type { RosterRecord, SignedRecord } from "./records.js";

export type Of<Kind> = Extract<RosterRecord, { kind: Kind }>;

export function isFounding(record: RosterRecord): boolean {
  return record.kind === "admit" && record.subject === record.fleet && record.role === "member";
}

export function chainTo(id: MachineId, records: readonly RosterRecord[]): SignedRecord[] {
  const bySigner = groupBy(ofKind(records, "admit"), (record) => record.signer);
  const founding = records.find((record) => record.signer === record.fleet && isFounding(record));
  const chains = new Map(founding ? [[founding.subject, [founding.signed]]] : []);
  let asWorker: SignedRecord[] = [];
  for (const [member, chain] of chains) {
    for (const admit of bySigner.get(member) ?? []) {
      if (admit.role === "member" && !chains.has(admit.subject)) chains.set(admit.subject, [...chain, admit.signed]);
      if (admit.subject === id) asWorker = [...chain, admit.signed];
    }
  }
  return chains.get(id) ?? asWorker;
}

export function ofKind<Kind extends RosterRecord["kind"]>(records: readonly RosterRecord[], kind: Kind): Of<Kind>[] {
  return records.filter((record): record is Of<Kind> => record.kind === kind);
}

export function groupBy<Item>(items: readonly Item[], keyOf: (item: Item) => string): Map<string, Item[]> {
  const groups = new Map<string, Item[]>();
  for (const item of items) {
    const group = groups.get(keyOf(item));
    if (group) group.push(item);
    else groups.set(keyOf(item), [item]);
  }
  return groups;
}
