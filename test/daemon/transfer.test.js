import { mkdirSync, readdirSync, symlinkSync } from "node:fs";
import fc from "fast-check";
import t from "tap";
import { frameHeader, messageFrame, parseMessage } from "../../dist/daemon/base/frames.js";
import { matcher } from "../../dist/daemon/base/patterns.js";
import { framesOf, toBytes, TransferFrame } from "../../dist/daemon/features/transfers/protocol.js";
import { Checksum } from "../../dist/daemon/features/transfers/server/checksum.js";
import { foldedName, nameProblem } from "../../dist/daemon/features/transfers/names.js";
import { exactly } from "../support/exactly.js";
import { IN_PROCESS, override } from "../support/in-process.js";
import { Machine } from "../support/machine.js";
import { timed, until } from "../support/wait.js";

t.test("patterns", async (t) => {
  for (const [pattern, matched, spared] of [
    ["*.log", ["a.log", "x/y/.log"], ["a.log/b", "a.logs"]],
    ["/build", ["build"], ["src/build"]],
    ["a/**/z", ["a/z", "q/a/b/c/z"], ["a/b"]],
    ["f?[!0-4]", ["fx7"], ["fx3", "f/7"]],
    ["*a".repeat(100) + "b", [], ["a".repeat(255)]],
  ]) {
    t.strictSame(
      [...matched, ...spared].filter((path) => matcher([pattern])(path, false)),
      matched,
      pattern.slice(0, 20),
    );
  }
  t.strictSame(
    [true, false].map((isFolder) => matcher(["cache/"])("x/cache", isFolder)),
    [true, false],
  );
});

t.test("names that Windows and macOS cannot hold, or take for one", async (t) => {
  for (const name of ["a:b", "CON.txt", "end.", "a\\b", "\xe9"])
    t.ok(nameProblem("win32", name) && !nameProblem("linux", name), name);
  t.ok(nameProblem("darwin", "\xe9"));
  t.equal(foldedName(toBytes("É.TXT")), foldedName(toBytes("e\u0301.txt")));
});

t.test("whatever a sender lists, nothing is written outside the destination", async (t) => {
  const box = await new Machine(t, "box", IN_PROCESS).up();
  const hashKey = "07".repeat(16);
  const hash = new Checksum(hashKey).update(Buffer.from("x")).digest();
  mkdirSync(box.path("outside"));
  const name = fc.constantFrom(
    "a",
    "b",
    "planted",
    "..",
    ".",
    "",
    "../x",
    "../../x",
    "a/x",
    "planted/x",
    box.path("outside/x"),
  );
  const target = fc.constantFrom("../../outside", box.path("outside"), box.path("outside/x"));
  const entry = fc.record({ kind: fc.constantFrom("file", "file", "folder", "link", "leave"), name, target });
  let [run, written] = [0, 0];

  const property = fc.asyncProperty(fc.array(entry, { minLength: 3, maxLength: 12 }), async (listed) => {
    const dest = box.path(`dest${run++}`);
    mkdirSync(`${dest}/asked`, { recursive: true });
    symlinkSync(box.path("outside"), `${dest}/asked/planted`);
    const headers = { connection: "upgrade", upgrade: "mesh-stream" };
    const { socket } = await box.api("GET", "/v1/machines/local/transfer/receive", undefined, { headers });
    const entries = [{ kind: "folder", name: "../unasked", root: { index: 0, identities: [] } }, ...listed];
    socket.write(
      messageFrame(TransferFrame.request, {
        hashKey,
        transferId: "t",
        path: dest,
        names: ["asked"],
        isFolder: true,
        overwrite: true,
        durable: false,
      }),
    );
    socket.write(
      messageFrame(
        TransferFrame.entries,
        entries.map((item) => ({ ...item, mode: 0o755, mtimeMs: 0, size: 1, isSparse: false })),
      ),
    );
    for (const [number, { kind }] of entries.entries()) {
      if (kind !== "file") continue;
      socket.write(
        Buffer.concat([
          messageFrame(TransferFrame.begin, number),
          frameHeader(0, 1),
          Buffer.from("x"),
          messageFrame(TransferFrame.finish, { hash }),
        ]),
      );
    }
    socket.on("error", () => {}).end(messageFrame(TransferFrame.done));
    await socket.toArray();
    written += readdirSync(`${dest}/asked`).length - 1;
    const strays = readdirSync(box.home).filter((item) => !/^(dest\d+|\.mesh|outside)$/.test(item));
    return [...strays, ...readdirSync(box.path("outside"))].length === 0 && readdirSync(dest).join() === "asked";
  });
  await t.resolves(fc.assert(property, { seed: 8, numRuns: 300 }));
  t.ok(written > 50, `${written} entries were written inside`);
  t.notMatch(box.read(".mesh/logs/daemon.log"), /unexpected failure/);
});

t.test("an end that gets no orders gives up, and one that has them waits on", async (t) => {
  const REQUEST_MS = 500;
  override(t, { transferStart: REQUEST_MS });
  const atlas = await new Machine(t, "atlas", IN_PROCESS).up();
  const laptop = await new Machine(t, "laptop", IN_PROCESS).up();
  await laptop.admit(atlas);
  await laptop.sees("atlas");
  atlas.write("file", "x");
  const headers = { connection: "upgrade", upgrade: "mesh-stream" };
  const open = async (end) =>
    (await laptop.api("GET", `/v1/machines/atlas/transfer/${end}`, undefined, { headers })).socket;
  async function errorsOn(socket) {
    const errors = [];
    for await (const frames of framesOf(socket))
      for (const [type, payload] of frames) if (type === TransferFrame.error) errors.push(parseMessage(payload));
    socket.destroy();
    return errors;
  }

  // These two are opened first, so their deadlines have passed once the others' have.
  const [sender, receiver] = [await open("send"), await open("receive")];
  const hashKey = "07".repeat(16);
  sender.write(
    messageFrame(TransferFrame.request, { hashKey, paths: ["file"], recursive: false, move: false, exclude: [] }),
  );
  receiver.write(
    messageFrame(TransferFrame.request, {
      hashKey,
      transferId: "t",
      path: "copy",
      names: ["file"],
      isFolder: false,
      overwrite: false,
      durable: false,
    }),
  );

  for (const [end, side] of [
    ["send", "source"],
    ["receive", "dest"],
  ]) {
    const [ms, errors] = await timed(async () => errorsOn(await open(end)));
    t.match(errors, { length: 1, 0: { side, code: exactly("invalid_argument"), message: "No request came." } }, end);
    t.ok(ms > REQUEST_MS * 0.9, `after ${Math.round(ms)} ms`);
  }

  sender.on("error", () => {}).pipe(receiver);
  for await (const frames of framesOf(receiver)) {
    for (const [type, payload] of frames)
      if (type === TransferFrame.want || type === TransferFrame.stored)
        sender.write(Buffer.concat([frameHeader(type, payload.length), payload]));
  }
  t.equal(atlas.read("copy"), "x");
  for (const socket of [sender, receiver]) socket.destroy();
  await until("every stream to close", async () => (await atlas.call("GET", "/v1/daemon")).openStreams === 0);
});
