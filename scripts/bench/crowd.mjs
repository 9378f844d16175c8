// Runs a real daemon for each state folder that it is given, all in this one process, until its input ends.
import { createRequire } from "node:module";
import { basename } from "node:path";
import { createInterface } from "node:readline";

const { startDaemon } = createRequire(import.meta.url)("../../dist/daemon/daemon.cjs");

for await (const home of createInterface({ input: process.stdin })) {
  await startDaemon({ home, name: basename(home) });
  console.log(`started ${home}.`);
}
process.exit();
