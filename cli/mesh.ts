#!/usr/bin/env node
/**
 * The `mesh` program. A plain `mesh exec MACHINE COMMAND`, which scripts run in loops, starts with this file's bundle
 * alone, and no argument parser. The SSH bridge has a bundle of its own, and so have a plain `exec -t` and `job start`.
 * All else goes to the bundle of main.ts.
 */
import { createRequire } from "node:module";
import { isSelector } from "../daemon/base/selector.js";
import { laterScript, refuseDebugger } from "../daemon/control.js";
import { reportFailure } from "./output.js";
import { joinCommand, runStreamed, startsWithOption } from "./remote-command.js";
import { REPLACEMENT } from "./utf8-input.js";

type Quick = typeof import("./quick.js");

interface PlainCommand {
  machine: string;
  command: string;
}

refuseDebugger();
const [verb, machine = "-", ...words] = process.argv.slice(2);
const plainExec = plainCommand("exec");
const plainTerminal = plainCommand("exec", "-t");
const plainJob = plainCommand("job", "start");
const hasOnlyHome = words.length === 0 || (words.length === 2 && words[0] === "--home");
const isPlainProxy = verb === "ssh-proxy" && !machine.startsWith("-") && hasOnlyHome;

const later = laterScript();

if (later) {
  createRequire(import.meta.url)(later);
} else if (plainExec) {
  runStreamed(plainExec.machine, { command: plainExec.command }, true).then(
    (code) => (process.exitCode = code),
    (error) => (process.exitCode = reportFailure(error, 255)),
  );
} else if (plainTerminal) {
  runQuick("execInTerminal", plainTerminal);
} else if (plainJob) {
  runQuick("startJob", plainJob);
} else if (isPlainProxy && !process.stdin.isTTY) {
  if (words[1] !== undefined) process.env.MESH_HOME = words[1];
  const bridge = createRequire(import.meta.url)("./ssh-proxy.cjs") as typeof import("../ssh-bridge/proxy.js");
  void bridge.runProxy(machine);
} else {
  createRequire(import.meta.url)("./main.cjs");
}

/** Undefined unless the arguments are these words, one machine and a command, and nothing about them needs explaining. */
function plainCommand(...start: string[]): PlainCommand | undefined {
  if (start.some((word, at) => word !== process.argv[2 + at])) return undefined;
  const [machine = "-", ...words] = process.argv.slice(2 + start.length);
  const command = joinCommand(words);
  const isPlain = !machine.startsWith("-") && !isSelector(machine) && command !== "" && !startsWithOption(words);
  return isPlain && !(machine + command).includes(REPLACEMENT) ? { machine, command } : undefined;
}

function runQuick(name: keyof Quick, { machine, command }: PlainCommand): void {
  const quick = createRequire(import.meta.url)("./quick.cjs") as Quick;
  void quick[name](machine, command).then((code) => (process.exitCode = code));
}
