// The sending end of a transfer, played by hand.
import { execFileSync } from "node:child_process";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import fc from "fast-check";
import { frameHeader, messageFrame } from "../../dist/daemon/base/frames.js";
import { TransferFrame } from "../../dist/daemon/features/transfers/protocol.js";
import { Checksum } from "../../dist/daemon/features/transfers/server/checksum.js";
import { holds } from "../support/seed.js";

export const ROOT = { index: 0, identities: [] };

export function listing(entries, hashKey) {
  const whole = entries.map((entry) => ({ name: "x", mode: 0o755, mtimeMs: 0, size: 1, isSparse: false, ...entry }));
  const hash = new Checksum(hashKey).update(Buffer.from("x")).digest();
  const content = (number) => [
    messageFrame(TransferFrame.begin, number),
    frameHeader(TransferFrame.data, 1),
    Buffer.from("x"),
    messageFrame(TransferFrame.finish, { hash }),
  ];
  return Buffer.concat([
    messageFrame(TransferFrame.entries, whole),
    ...entries.flatMap(({ kind }, number) => (kind === "file" ? content(number) : [])),
  ]);
}

/** One try, with orders as a caller of version 0.3 gives them unless `orders` says more. It ends in a cut. */
export async function attempt(box, orders, entries, framesFor = listing) {
  const hashKey = "07".repeat(16);
  const headers = { connection: "upgrade", upgrade: "mesh-stream" };
  const { socket } = await box.api("GET", "/v1/machines/local/transfer/receive", undefined, { headers });
  socket.on("error", () => {});
  socket.write(messageFrame(TransferFrame.request, { hashKey, overwrite: true, durable: false, ...orders }));
  const cut = messageFrame(TransferFrame.error, { code: "link_lost", message: "Cut.", suggestion: "" });
  socket.write(Buffer.concat([framesFor(entries, hashKey), cut]));
  await socket.toArray().catch(() => {});
}

let arenas = 0;
export function arena(box) {
  const top = box.path(`arena${arenas++}`);
  for (const folder of ["outside", "dl/folder", "dl/linked"]) mkdirSync(`${top}/${folder}`, { recursive: true });
  for (const file of ["outside/victim", "dl/file", "dl/aimed"]) writeFileSync(`${top}/${file}`, "kept");
  symlinkSync("linked", `${top}/dl/to-folder`);
  symlinkSync("aimed", `${top}/dl/to-file`);
  symlinkSync("nowhere", `${top}/dl/dangling`);
  symlinkSync(".", `${top}/dl/folder/self`);
  return top;
}

/** `share` is of the usual number of generated inputs. */
export async function generatedTries(t, box, share) {
  // Each destination, and the names in dl that it lets the source change.
  const shapes = [
    ["new", "new"],
    ["new/", "new"],
    ["file", "file"],
    ["folder", "folder"],
    ["folder/.", "folder"],
    ["folder/self", "folder"],
    ["folder/self/", "folder"],
    ["to-folder", "linked"],
    ["to-folder/../new", "new"],
    ["to-file", "to-file", "aimed"],
    ["dangling", "dangling"],
  ];
  const kind = fc.constantFrom("file", "folder", "link", "link");
  const target = fc.constantFrom("outside", "outside/victim", "outside/new", "dl");
  const child = fc.record({ kind, target, name: fc.constantFrom("self", "victim", "asked", "") });
  const aTry = fc.record({ kind, target, children: fc.array(child, { maxLength: 2 }) });
  const orders = fc.record({
    names: fc.constantFrom(["asked"], ["asked"], [null], ["self", "asked"]),
    isFolder: fc.constantFrom(false, false, true),
    recursive: fc.constantFrom(undefined, true, false),
    durable: fc.boolean(),
  });
  const survey = (top) => execFileSync("find", [".", "-printf", "%P %y %s %l\n"], { cwd: top, encoding: "utf8" });
  let changes = 0;
  const link = (target) => ({ kind: "link", target, children: [] });
  const file = { kind: "file", target: "dl", children: [] };
  const contents = (entry) => ({ kind: "folder", target: "dl", children: [entry] });
  await holds(
    t,
    "whatever its shape",
    [fc.constantFrom(...shapes), orders, fc.array(aTry, { minLength: 2, maxLength: 3 })],
    async ([path, ...allowed], orders, tries) => {
      const top = arena(box);
      const others = (text) =>
        text
          .split("\n")
          .filter((line) => !/^(dl)? /.test(line) && !allowed.includes(/^dl\/([^/ ]+)/.exec(line)?.[1]))
          .sort()
          .join();
      const before = survey(top);
      for (const { children, ...root } of tries) {
        const entries = [{ ...root, root: ROOT }, ...(root.kind === "folder" ? children : [])];
        const aimed = entries.map((entry) => ({ ...entry, target: `${top}/${entry.target}` }));
        await attempt(box, { ...orders, transferId: top.slice(-20), path: `${top}/dl/${path}` }, aimed);
      }
      const after = survey(top);
      changes += Number(after !== before);
      return others(after) === others(before);
    },
    {
      share,
      examples: [
        [shapes[0], { names: ["asked"], isFolder: false }, [link("outside/victim"), file]],
        [shapes[2], { names: ["asked"], isFolder: false }, [link("outside"), file]],
        [
          shapes[5],
          { names: [null], isFolder: true },
          [contents({ ...link("outside"), name: "self" }), contents({ ...file, name: "victim" })],
        ],
      ],
    },
  );
  t.ok(changes > 60 * share, `${changes} series wrote inside`);
}
