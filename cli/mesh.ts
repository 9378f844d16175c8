#!/usr/bin/env node
/**
 * The `mesh` program. A plain `mesh exec MACHINE COMMAND`, which scripts run in loops, starts with this file's bundle
 * alone, and no argument parser. The SSH bridge has a bundle of its own. All else goes to the bundle of main.ts.
 */
import { createRequire } from "node:module";
import { isSelector } from "../daemon/base/selector.js";
import { laterScript, refuseDebugger } from "../daemon/control.js";
import { reportFailure } from "./output.js";
import { joinCommand, runStreamed, startsWithOption } from "./remote-command.js";
import { REPLACEMENT } from "./utf8-input.js";

refuseDebugger();
const [verb, machine = "-", ...words] = process.argv.slice(2);
const command = joinCommand(words);
const isPlainExec = verb === "exec" && !machine.startsWith("-") && command !== "" && !startsWithOption(words);
const hasOnlyHome = words.length === 0 || (words.length === 2 && words[0] === "--home");
const isPlainProxy = verb === "ssh-proxy" && !machine.startsWith("-") && hasOnlyHome;

const later = laterScript();

if (later) {
  createRequire(import.meta.url)(later);
} else if (isPlainExec && !isSelector(machine) && !(machine + command).includes(REPLACEMENT)) {
  runStreamed(machine, { command }, true).then(
    (code) => (process.exitCode = code),
    (error) => (process.exitCode = reportFailure(error, 255)),
  );
} else if (isPlainProxy && !process.stdin.isTTY) {
  if (words[1] !== undefined) process.env.MESH_HOME = words[1];
  const bridge = createRequire(import.meta.url)("./ssh-proxy.cjs") as typeof import("../ssh-bridge/proxy.js");
  void bridge.runProxy(machine);
} else {
  createRequire(import.meta.url)("./main.cjs");
}
