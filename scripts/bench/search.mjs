// A search through the API, against ripgrep run on the target itself.
import { rgPath } from "@vscode/ripgrep";
import { startFleet } from "../../test/support/machine.js";
import { median, printTimes, timeLine } from "./measure.mjs";

/** Fewer only show that the rows run. */
const FILES = Number(process.env.MESH_BENCH_FILES ?? 20_000);
const RUNS = 11;

export async function search(t) {
  const { a, b } = await startFleet(t, ["a", "b"]);
  const body = "export const value = compute(input, options);\n".repeat(80);
  for (let file = 0; file < FILES; file++)
    b.write(`repo/src/part${file % 200}/file${file}.ts`, file % 5000 === 7 ? `${body}rareSymbol();\n` : body);
  b.write("repo/.git/HEAD", "");

  for (const [what, pattern] of [
    ["a rare symbol", "rareSymbol"],
    ["a word on every line (first page)", "compute"],
  ]) {
    const [ours, theirs] = [[], []];
    for (let run = 0; run < RUNS; run++) {
      const start = performance.now();
      await a.call("GET", `/v1/machines/b/files/search?path=repo&pattern=${pattern}`);
      ours.push(performance.now() - start);
      theirs.push(...(await timeLine(b, `${rgPath} -n ${pattern} repo | cat`)));
    }
    printTimes(`Search of ${FILES} files for ${what}, against \`rg\` on the target`, median(ours), median(theirs));
  }
}
