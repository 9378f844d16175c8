// Runs tap in a private network. Prints a line a file, and a failing file in full; pass files to run only those.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { isolate } from "./isolate.mjs";

isolate();
process.chdir(fileURLToPath(new URL("..", import.meta.url)));

const tap = spawn(process.execPath, ["node_modules/tap/dist/esm/run.mjs", ...process.argv.slice(2)], {
  stdio: ["ignore", "pipe", "inherit"],
});
let lines = [];
let skippedIndent;
createInterface({ input: tap.stdout }).on("line", (line) => {
  const totals = /^# \{ total: (\d+)/.exec(line);
  const count = (word) => Number(new RegExp(`${word}: (\\d+)`).exec(line)?.[1] ?? 0);
  if (totals) return console.log(`${count("pass")} passed, ${count("fail")} failed, ${count("skip")} skipped`);
  // The quoted source and its position say no more than the stack does.
  const indent = line.search(/\S|$/);
  if (skippedIndent !== undefined && (indent > skippedIndent || line.trim() === "")) return;
  skippedIndent = /^ +(source|at):/.test(line) ? indent : undefined;
  if (skippedIndent !== undefined) return;
  if (!/^(not )?ok /.test(line)) return void lines.push(line);
  const isWorthShowing = (text) =>
    /# SKIP/.test(text) || (line.startsWith("not") && !/^\s*(ok |1\.\.|# Subtest|---$|\.\.\.$|$)/.test(text));
  console.log([...lines.filter(isWorthShowing), line].join("\n"));
  lines = [];
});
tap.on("close", (code) => (process.exitCode = code ?? 1));
