import fc from "fast-check";
import t from "tap";
import { Identity } from "../../dist/certs/identity.js";
import { foundFleet, signRecord, workerLeaving } from "../../dist/certs/records.js";
import { MAX_RECORDS, Roster } from "../../dist/certs/roster.js";

/** Keys come from fixed seeds, so that a failing run can be repeated. */
const keys = Array.from({ length: 8 }, (_, index) => {
  const der = Buffer.concat([Buffer.from("302e020100300506032b657004220420", "hex"), Buffer.alloc(32, index)]);
  const label = "PRIVATE KEY-----";
  return Identity.fromPem(`-----BEGIN ${label}\n${der.toString("base64")}\n-----END ${label}\n`);
});
const [a, b, c, d] = keys;
const fleet = a.id;
const founding = foundFleet(a, "m0");
const nameOf = (key) => `m${keys.indexOf(key)}`;

const sign = (signer, subject, statement) => signRecord(signer, { fleet, subject: subject.id, seq: 1, ...statement });
const admit = (signer, subject, role = "member") =>
  sign(signer, subject, { kind: "admit", name: nameOf(subject), role });
const remove = (signer, subject, ...kept) => sign(signer, subject, { kind: "remove", keep: kept.map(({ id }) => id) });
const signedOf = (records) => records.map(({ signed }) => signed);
const rosterOf = (...records) => Roster.of(fleet, []).merge(signedOf([founding, ...records]));
const names = (roster) =>
  [...roster.machines.values()]
    .map(({ name }) => name)
    .sort()
    .join(" ");
const view = (roster) => JSON.stringify([...roster.machines.values()].sort((x, y) => x.id.localeCompare(y.id)));

t.test("the rules, one by one", async (t) => {
  const [ab, bc, bd] = [admit(a, b), admit(b, c), admit(b, d)];
  const worker = admit(a, b, "worker");
  for (const [rule, expected, records] of [
    ["admissions chain", "m0 m1 m2", [bc, ab]],
    ["a stranger admits nobody, not even itself", "m0", [bc, admit(b, b)]],
    [
      "a worker neither admits, removes nor renames",
      "m0 m1",
      [worker, bc, remove(b, a), sign(b, b, { kind: "rename", name: "x" })],
    ],
    ["a worker may leave", "m0", [worker, signRecord(b, workerLeaving(fleet, b.id))]],
    ["but only with that one record", "m0 m1", [worker, remove(b, b, worker)]],
    ["listed admissions outlive their signer", "m0 m2", [ab, bc, bd, remove(a, b, bc)]],
    ["every removal must list them", "m0", [ab, bc, remove(a, b, bc), remove(b, b)]],
    ["an unlisted admission takes its own with it", "m0", [ab, bc, admit(c, d), remove(a, b)]],
    ["a removed key never returns", "m0 m2", [ab, admit(a, c), remove(a, b), admit(c, b)]],
    ["two that remove each other are both out", "", [ab, remove(a, b), remove(b, a, founding, ab)]],
    ["the founder can go", "m1 m2", [ab, bc, remove(b, a, founding, ab)]],
    [
      "another fleet's record means nothing",
      "m0",
      [sign(a, b, { fleet: c.id, kind: "admit", name: "m1", role: "member" })],
    ],
    ["nor does a forged one", "m0", [{ signed: { ...ab.signed, signature: bc.signed.signature } }]],
  ]) {
    t.equal(names(rosterOf(...records)), expected, rule);
  }
  t.equal(
    rosterOf(sign(a, b, { kind: "from-the-future" })).records.length,
    2,
    "an unknown kind is kept, to be passed on",
  );
});

t.test("proofs convince a machine that knows only the founder", async (t) => {
  const [ab, bc] = [admit(a, b), admit(b, c)];
  const full = rosterOf(ab, bc, admit(a, d));
  t.equal(names(rosterOf().merge(full.admissionOf(c.id))), "m0 m1 m2");
  const after = full.merge([remove(d, b).signed]);
  for (const key of [b, c]) t.notOk(rosterOf(ab, bc).merge(after.removalProofOf(key.id)).machines.has(key.id));
});

t.test("what a removed key signs later is taken only from a member that it leaves in the fleet", async (t) => {
  const [worker, puppet] = [keys[4], keys[5]];
  const [ab, ac, ad] = [admit(a, b), admit(a, c), admit(a, d)];
  const known = [ab, ac, ad, admit(a, worker, "worker")];
  const roster = rosterOf(...known, remove(a, b));
  const after = (source, ...records) => names(roster.mergeFrom(source.id, signedOf(records)));
  for (const source of [worker, c]) {
    t.equal(after(source, remove(b, a)), "m0 m2 m3 m4");
    t.equal(after(source, admit(b, puppet), remove(puppet, a)), "m0 m2 m3 m4", "by way of a key that it admits");
    t.equal(after(source, admit(b, worker), remove(worker, a)), "m0 m2 m3 m4", "or of a worker that it promotes");
    t.equal(after(source, remove(b, a), remove(c, d)), "m0 m2 m4", "a member's removal beside it counts");
  }
  t.equal(after(worker, remove(b, d)), "m0 m2 m3 m4");
  t.equal(after(c, remove(b, d)), "m0 m2 m4", "members that go on meeting must agree");
  t.equal(after(c, remove(c, c)), "m0 m3 m4", "a member can leave");
  t.equal(after(worker, signRecord(worker, workerLeaving(fleet, worker.id))), "m0 m2 m3", "and so can a worker");

  const founderless = rosterOf(...known, remove(c, a, founding, ...known));
  t.equal(founderless.mergeFrom(worker.id, [remove(a, a).signed]), founderless, "a removed founder cannot void itself");

  const earlier = remove(b, d);
  const keep = rosterOf(...known, earlier).validRecordsBy(b.id);
  const behind = rosterOf(...known, sign(a, b, { kind: "remove", keep }));
  t.equal(names(behind.mergeFrom(worker.id, [earlier.signed])), "m0 m2 m4", "what its remover knew of counts");
});

t.test("a full roster still takes a removal", async (t) => {
  const junk = Array.from({ length: MAX_RECORDS }, (_, seq) => sign(b, b, { kind: "rename", name: "m1", seq }));
  const full = rosterOf(admit(a, b), ...junk);
  t.equal(full.records.length, MAX_RECORDS);
  const after = full.merge([remove(a, b).signed]);
  t.equal(names(after), "m0");
  t.equal(Roster.of(fleet, signedOf(after.records)).digest, after.digest, "and opens again");

  const padded = Array.from({ length: 40 }, (_, seq) =>
    sign(b, d, { kind: "remove", keep: [], seq, padding: "x".repeat(200_000) }),
  );
  t.ok(
    JSON.stringify(signedOf(rosterOf(admit(a, b), ...padded).records)).length < 2_200_000,
    "its size is bounded too",
  );
});

t.test("a thief can neither hide whom it admitted nor claim others", async (t) => {
  const early = (signer, subject) =>
    sign(signer, subject, { kind: "admit", name: nameOf(subject), role: "member", seq: 0 });
  const roster = rosterOf(admit(a, b), admit(a, d), admit(b, c), early(c, c), early(c, b), early(b, d));
  t.strictSame(
    roster.admittedThrough(b.id, a.id).map(({ name }) => name),
    ["m2"],
  );
});

const index = fc.nat(keys.length - 1);
const act = fc.record({
  kind: fc.constantFrom("admit", "admit", "admit", "rename", "remove"),
  signer: index,
  subject: index,
  role: fc.constantFrom("member", "member", "worker"),
  name: fc.constantFrom("x", "X", "y"),
});

t.test("the same records give the same roster, in any order and any batches", async (t) => {
  const property = fc.property(fc.array(act, { minLength: 10, maxLength: 40 }), fc.gen(), (acts, gen) => {
    const records = [founding];
    for (const { signer, subject, ...statement } of acts) {
      const keep = gen(
        fc.subarray,
        records.map(({ id }) => id),
      );
      records.push(
        sign(keys[signer % records.length], keys[subject], {
          ...statement,
          ...(statement.kind === "remove" && { keep }),
          seq: gen(fc.nat, 3),
        }),
      );
    }
    const whole = rosterOf(...records);
    const shuffled = signedOf(gen(fc.shuffledSubarray, records, { minLength: records.length }));
    let piecewise = Roster.of(fleet, []);
    for (let before; before !== piecewise;) {
      before = piecewise;
      for (const record of shuffled) piecewise = piecewise.merge([record, record]);
    }
    const folded = [...whole.machines.values()].map(({ name }) => name.toLowerCase());
    return (
      view(piecewise) === view(whole) && piecewise.digest === whole.digest && new Set(folded).size === folded.length
    );
  });
  t.doesNotThrow(() => fc.assert(property, { seed: 3, numRuns: 100 }));
});

/** As a daemon does: records come from machines in the roster, and a newcomer may show its admission. */
function deliver(node, from, records) {
  if (!node.roster.machines.has(node.key.id)) return;
  const claimed = node.roster.merge(from.roster.admissionOf(from.key.id));
  if (claimed.machines.has(from.key.id))
    node.roster = node.roster
      .mergeFrom(from.key.id, claimed.admissionOf(from.key.id))
      .mergeFrom(from.key.id, signedOf(records));
  for (const { id } of keys) {
    if (node.removed.has(id) && node.roster.machines.has(id)) throw new Error("a removed key returned");
    if (node.roster.removedBy(id)) node.removed.add(id);
  }
}

t.test("honest members that can still meet agree, whatever workers and removed machines sign", async (t) => {
  let [removals, comparisons] = [0, 0];
  const step = fc.record({ act, to: fc.array(index, { maxLength: 4 }), isPartial: fc.boolean() });
  const property = fc.property(fc.array(step, { minLength: 10, maxLength: 40 }), fc.gen(), (steps, gen) => {
    const start = rosterOf(admit(a, b), admit(a, c), admit(b, d), admit(b, keys[4], "worker"));
    const nodes = keys.map((key) => ({ key, roster: start, removed: new Set(), signed: [] }));
    const isRogue = ({ key }) => key === keys[4] || nodes.some(({ roster }) => roster.removedBy(key.id));

    for (const {
      act: { signer, subject, ...statement },
      to,
      isPartial,
    } of steps) {
      const node = nodes[signer];
      const honestKeep = node.roster.validRecordsBy(keys[subject].id);
      if (isRogue(node) || node.roster.machines.get(node.key.id)?.role === "member") {
        const keep = isRogue(node) ? gen(fc.subarray, honestKeep) : honestKeep;
        const record = sign(node.key, keys[subject], {
          ...statement,
          ...(statement.kind === "remove" && { keep }),
          seq: isRogue(node) ? gen(fc.nat, 9) : node.roster.nextSeq(),
        });
        node.signed.push(record);
        node.roster = node.roster.merge([record.signed]);
        if (statement.kind === "admit")
          nodes[subject].roster = nodes[subject].roster.merge(signedOf(node.roster.records));
      }
      const rogueRecords = isRogue(node) ? nodes.filter(isRogue).flatMap(({ signed }) => signed) : [];
      const held = [...node.roster.records, ...rogueRecords];
      for (const target of to) deliver(nodes[target], node, isPartial ? gen(fc.shuffledSubarray, held) : held);
    }

    const honest = nodes.filter((node) => !isRogue(node));
    const pairs = honest.flatMap((x) => honest.map((y) => [x, y]));
    for (let before; before !== (before = honest.map(({ roster }) => roster.digest).join());) {
      for (const [x, y] of pairs) deliver(x, y, y.roster.records);
    }
    removals += honest.filter(({ removed }) => removed.size > 0).length;
    const canMeet = ([x, y]) =>
      x !== y &&
      [x, y].every(({ roster }) => [x, y].every(({ key }) => roster.machines.get(key.id)?.role === "member"));
    return pairs.filter(canMeet).every(([x, y]) => ++comparisons && view(x.roster) === view(y.roster));
  });
  t.doesNotThrow(() => fc.assert(property, { seed: 4, numRuns: 100 }));
  t.ok(removals > 50 && comparisons > 200, `the runs had ${removals} removals and ${comparisons} comparisons`);
});

t.test("forgetting ephemeral machines", async (t) => {
  const visit = (signer, key, seq) =>
    sign(signer, key, { kind: "admit", name: nameOf(key), role: "worker", ephemeral: "member", seq });
  const forget = (signer, seq, ...ranges) => sign(signer, signer, { kind: "forget", ranges, seq });
  const gone = [visit(a, c, 2), sign(a, c, { kind: "tag", tags: ["ci"] }), signRecord(c, workerLeaving(fleet, c.id))];
  const lasting = [admit(a, b), visit(a, d, 3), forget(a, 5, [0, 2])];
  const expected = rosterOf(...lasting);
  t.equal(names(expected), "m0 m1 m3");

  const all = [...gone, ...lasting, forget(a, 4, [2, 2])];
  for (const order of fc.sample(fc.shuffledSubarray(all, { minLength: all.length }), { seed: 1, numRuns: 20 }))
    t.equal(rosterOf(...order).digest, expected.digest);
  t.equal(rosterOf(...gone).merge(signedOf(lasting)).digest, expected.digest, "stored records go");
  t.equal(expected.merge(signedOf(all)), expected, "and do not come back");
  t.equal(expected.merge(signedOf([gone[0]])), expected, "not even without the removal");

  t.equal(names(rosterOf(...lasting, admit(d, c), remove(d, b))), "m0 m1 m3", "an ephemeral member signs nothing");
  t.equal(names(rosterOf(...lasting, forget(b, 9, [0, 9]))), "m0 m1 m3", "only its issuer forgets it");
  const revived = expected.merge(signedOf([forget(a, 9)])).merge(signedOf([gone[0]]));
  t.equal(names(revived), "m0 m1 m3", "a later record cannot take forgetting back");
  const undo = [admit(a, c), remove(a, c), visit(b, c, 7), forget(b, 8, [7, 7])];
  t.equal(names(rosterOf(admit(a, b), ...undo)), "m0 m1", "a lasting machine's removal is never forgotten");
});
