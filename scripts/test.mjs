// Runs each test file as a plain Node program, several at once, in a private network. tap's own runner would add
// seconds of loaders to each. Prints a line a file, with its failures and skipped cases.
//
//   node scripts/test.mjs                 the quick tests
//   node scripts/test.mjs --full          the others: test/full and test/lab
//   node scripts/test.mjs FILE|FOLDER...  only those
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, statSync } from "node:fs";
import { availableParallelism } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { parseArgs } from "node:util";
import { whySkipped } from "../test/support/systems.js";
import { isolate } from "./isolate.mjs";

const LAB = join("test", "lab");
const FULL_FOLDERS = [join("test", "full"), LAB];
/** Elsewhere they need Wine, and `npm run test:windows` runs them. */
const WINDOWS_FOLDERS = process.platform === "win32" ? [] : [join("test", "windows")];
const TIMEOUT_SEC = Number(process.env.TAP_TIMEOUT ?? 420);
/** tap reports a time-out itself, unless the file is stuck in a loop. */
const KILL_AFTER_MS = (TIMEOUT_SEC + 10) * 1000;
const { values, positionals } = parseArgs({ options: { full: { type: "boolean" } }, allowPositionals: true });
/** A quick file spends about half of its time waiting, and the others two thirds. */
const JOBS = Number(process.env.TAP_JOBS ?? Math.min((values.full ? 3 : 2) * availableParallelism(), 12));

function testFilesIn(path) {
  if (!statSync(path).isDirectory()) return [path];
  const names = readdirSync(path, { recursive: true }).filter((name) => name.endsWith(".test.js"));
  return names.map((name) => join(path, name));
}

function chooseFiles() {
  if (positionals.length > 0) return positionals.flatMap(testFilesIn);
  const fullFiles = FULL_FOLDERS.flatMap(testFilesIn);
  const otherFiles = [...fullFiles, ...WINDOWS_FOLDERS.flatMap(testFilesIn)];
  return values.full ? fullFiles : testFilesIn("test").filter((file) => !otherFiles.includes(file));
}

/** A failing file's output, without its passes and without the quoted source, which says no more than the stack. */
function failureLines(output) {
  const withoutSource = output.replace(/^( +)(source|at):.*\n(\1 .*\n| *\n)*/gm, "");
  const isRoutine = /^\s*(ok (?!.*# SKIP)|1\.\.|# Subtest|# time=|TAP version|---$|\.\.\.$|$)/;
  return withoutSource.split("\n").filter((line) => !isRoutine.test(line));
}

async function runFile(file) {
  const reason = whySkipped(file);
  if (reason) {
    console.log(`ok ${file} # SKIP ${reason}`);
    return { pass: 0, fail: 0, skip: 1 };
  }
  const startedAt = performance.now();
  const child = spawn(process.execPath, [file], {
    env: { ...process.env, TAP_TIMEOUT: String(TIMEOUT_SEC) },
    stdio: ["ignore", "pipe", "pipe"],
    timeout: KILL_AFTER_MS,
    killSignal: "SIGKILL",
  });
  // A process that the file left behind may hold its output open.
  child.once("exit", () => setTimeout(() => child.stdio.forEach((stream) => stream?.destroy()), 2000).unref());
  let output = "";
  let errors = "";
  child.stdout.setEncoding("utf8").on("data", (text) => (output += text));
  child.stderr.setEncoding("utf8").on("data", (text) => (errors += text));
  const [code, signal] = await once(child, "close");

  const summary = /^# \{ total: .*/m.exec(output)?.[0];
  const count = (word) => Number(new RegExp(`${word}: (\\d+)`).exec(summary)?.[1] ?? 0);
  const isOk = code === 0 && summary !== undefined && count("fail") === 0;
  const lines = isOk ? output.split("\n").filter((line) => line.includes("# SKIP")) : failureLines(output);
  const seconds = ((performance.now() - startedAt) / 1000).toFixed(1);
  const verdict = isOk ? `ok ${file}` : `not ok ${file}, ended with ${signal ?? `code ${code}`}`;
  console.log([...lines, errors.trimEnd(), `${verdict} (${seconds} s)`].filter(Boolean).join("\n"));
  return { pass: count("pass"), fail: isOk ? 0 : Math.max(count("fail"), 1), skip: count("skip") };
}

isolate();
process.chdir(fileURLToPath(new URL("..", import.meta.url)));

// The longest files start first, so that none is left running alone at the end. The lab's are short, but wait longest.
const length = (file) => statSync(file).size * (file.startsWith(LAB) ? 10 : 1);
const queue = chooseFiles().sort((a, b) => length(b) - length(a));
const results = [];
async function work() {
  while (queue.length > 0) results.push(await runFile(queue.shift()));
}
await Promise.all(Array.from({ length: JOBS }, work));

const total = (kind) => results.reduce((sum, result) => sum + result[kind], 0);
console.log(`${total("pass")} passed, ${total("fail")} failed, ${total("skip")} skipped`);
process.exitCode = total("fail") === 0 && results.length > 0 ? 0 : 1;
