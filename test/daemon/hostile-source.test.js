// A source that lists what it likes, cuts the stream, and lies again at the retry.
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  renameSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import t from "tap";
import { messageFrame } from "../../dist/daemon/base/frames.js";
import { TransferFrame } from "../../dist/daemon/features/transfers/protocol.js";
import { Checksum } from "../../dist/daemon/features/transfers/server/checksum.js";
import { Destination } from "../../dist/daemon/features/transfers/server/receiver/destination.js";
import { partialPath, Partials } from "../../dist/daemon/features/transfers/server/receiver/partials.js";
import { exactly } from "../support/exactly.js";
import { IN_PROCESS } from "../support/in-process.js";
import { Machine } from "../support/machine.js";
import { needsLinux } from "../support/needs.js";
import { startLiar, SWITCH } from "../support/rogue.js";
import { until } from "../support/wait.js";
import { arena, attempt, generatedTries, listing, ROOT } from "./lying-source.js";

const box = await new Machine(t, "box", IN_PROCESS).up();
const liar = await startLiar(t, box);

t.test("no series of tries writes anywhere but the destination that was named", (t) => generatedTries(t, box, 0.1));

t.test("a link that takes a file's name while it is compared changes no mode outside", async (t) => {
  const top = arena(box);
  const victim = `${top}/outside/victim`;
  const { mode } = statSync(victim);
  const orders = { transferId: "swap", path: `${top}/dl/folder`, names: [null], isFolder: true };
  const entries = [{ kind: "folder", root: { ...ROOT, canSendHashAlone: true } }, { kind: "file" }];
  await attempt(box, orders, entries);
  await attempt(box, orders, entries, ([folder, file], hashKey) => {
    const common = { name: "x", mtimeMs: 0, size: 1, isSparse: false, mode: 0o707 };
    return Buffer.concat([
      messageFrame(TransferFrame.entries, [
        { ...common, ...folder },
        { ...common, ...file },
      ]),
      messageFrame(TransferFrame.begin, 1),
      messageFrame(TransferFrame.entries, [{ ...common, kind: "link", target: victim }]),
      messageFrame(TransferFrame.finish, { hash: new Checksum(hashKey).update(Buffer.from("x")).digest() }),
    ]);
  });
  t.equal(readlinkSync(`${top}/dl/folder/x`), victim);
  t.equal(statSync(victim).mode, mode);
});

t.test("the destination stays pinned when its daemon restarts between tries", async (t) => {
  const box = await new Machine(t, "box").up();
  const top = arena(box);
  const orders = { transferId: "restart", path: `${top}/dl/new`, names: ["asked"], isFolder: false };
  await attempt(box, orders, [{ kind: "link", target: `${top}/outside/victim`, root: ROOT }]);
  t.equal(readlinkSync(`${top}/dl/new`), `${top}/outside/victim`);
  await box.kill();
  await box.up();
  await attempt(box, orders, [{ kind: "file", root: ROOT }]);
  t.strictSame([readFileSync(`${top}/outside/victim`, "utf8"), readFileSync(`${top}/dl/new`, "utf8")], ["kept", "x"]);
});

t.test("without -r the receiver takes neither a link nor a folder", async (t) => {
  const top = arena(box);
  for (const kind of ["link", "folder"]) {
    const orders = { transferId: kind, path: `${top}/dl/linked`, names: ["asked"], isFolder: false, recursive: false };
    await attempt(box, orders, [{ kind, target: "/", root: ROOT }]);
  }
  t.strictSame(readdirSync(`${top}/dl/linked`), []);
});

/** A dry run of `sync --delete` that has entered `path`. */
function syncInto(path) {
  const request = { names: [null], sync: { exclude: [], delete: true, dryRun: true } };
  const target = { path, pathFor: () => path };
  const destination = new Destination(request, target, { isStateFolder: () => false }, undefined, "/nowhere");
  const enter = (more) => destination.plan({ kind: "folder", name: "", mode: 0o755, mtimeMs: 0, ...more });
  enter({ root: ROOT });
  return { destination, enter, leave: () => destination.plan({ kind: "leave" }) };
}

t.test("a sync's ignore rules are bounded over all its folders", async (t) => {
  const top = arena(box);
  const { enter, leave } = syncInto(top);
  const rules = { files: [{ patterns: "x".repeat(128 * 1024), below: "" }] };
  for (let name = 0; name < 64; name++) {
    mkdirSync(`${top}/${name}`);
    enter({ name: `${name}`, rules });
    leave();
  }
  t.throws(() => enter({ name: "dl", rules }), { code: exactly("too_large"), message: /ignore files .* 8 MiB/ });
});

t.test("a folder with too many names fails, and nothing in it is deleted", async (t) => {
  const { destination, enter, leave } = syncInto(arena(box));
  enter({ name: "dl" });
  const file = (name) => () => destination.plan({ kind: "file", name, size: 0 });
  // No wire carries such a name, which stands for millions.
  t.throws(file("x".repeat(2 ** 28)), { code: exactly("too_large"), message: /names in one folder .* 256 MiB/ });
  leave();
  t.strictSame([...destination.mirror.deleter.run()], []);
  t.doesNotThrow(file("next"));
});

t.test("a stale partial file is not removed through a link in its folder's place", needsLinux, async (t) => {
  const top = arena(box);
  mkdirSync(`${top}/notes`);
  const partials = new Partials(`${top}/notes`);
  const [kept, stale] = [`${top}/outside/big`, `${top}/dl/big`].map(partialPath);
  for (const path of [kept, stale]) {
    writeFileSync(path, "");
    utimesSync(path, 0, 0);
  }
  for (const path of ["dl/folder/big", "dl/big"]) partials.noteFile(`${top}/${path}`, { size: 1, mtimeMs: 0 });
  renameSync(`${top}/dl/folder`, `${top}/dl/moved`);
  symlinkSync(`${top}/outside`, `${top}/dl/folder`);
  await partials.forgetOld();
  t.strictSame([existsSync(kept), existsSync(stale)], [true, false]);
});

t.test("a peer that answers with a link and cuts the stream", async (t) => {
  await box.sees("liar");
  for (const recursive of [false, true]) {
    const top = arena(box);
    let tries = 0;
    liar.lie = async (stream, request) => {
      if (!request.includes("/transfer/send")) return stream.destroy();
      stream.write(SWITCH);
      const isFirst = tries++ === 0;
      const heardSince = () => liar.heard.slice(liar.heard.lastIndexOf("/transfer/send"));
      const hashKey = await until("the request", () => /"hashKey":"(\w+)"/.exec(heardSince())?.[1]);
      const entry = isFirst ? { kind: "link", target: `${top}/outside/victim` } : { kind: "file" };
      stream.write(listing([{ ...entry, root: ROOT }], hashKey));
      stream.on("data", (chunk) => {
        if (!chunk.includes("upTo")) return;
        if (isFirst) stream.destroy();
        else stream.write(messageFrame(TransferFrame.done));
      });
    };
    const ends = { sourceMachine: "liar", sourcePaths: ["report"], destMachine: "local", destPath: `${top}/dl/new` };
    const { transferId } = await box.call("POST", "/v1/transfers", { ...ends, recursive, overwrite: true });
    const { status, error } = await box.call("GET", `/v1/transfers/${transferId}?waitSec=40`);
    t.strictSame([status, error?.code, tries], recursive ? ["done", undefined, 2] : ["failed", "bad_reply", 1]);
    t.equal(readFileSync(`${top}/outside/victim`, "utf8"), "kept");
    t.equal(readdirSync(`${top}/dl`).includes("new"), recursive);
  }
});
