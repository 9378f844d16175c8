// What a coding agent does on another machine, through MCP alone, and what that costs it.
import { mkdirSync, writeFileSync } from "node:fs";
import { PNG } from "pngjs";
import t from "tap";
import { IN_PROCESS } from "../support/in-process.js";
import { startFleet } from "../support/machine.js";
import { startBridge } from "../support/mcp.js";

const [FOLDERS, FILES_EACH] = [200, 100];
const FILLER = "// Nothing to see on this line.\n".repeat(200);
const sourceWith = (attempts, delay) =>
  `${FILLER}export function retryBudget() {\n  const attempts = ${attempts};\n  return attempts * ${delay};\n}\n${FILLER}`;

/** 1,400 coloured lines with the error half-way, and on stderr a progress bar and warnings. */
const BUILD = String.raw`
for i in $(seq 1400); do
  if [ $i = 700 ]; then printf '\033[31merror\033[0m TS2304: src/part137/retry.ts:203: no name DELAY\n'
  else printf '\033[32mcompiled\033[0m src/part%d/file%d.ts in 12 ms\n' $((i % 200)) $i; fi
  printf '\r\033[K[%d/1400] building' $i >&2
  if [ $((i % 4)) = 0 ]; then printf '\r\033[Kwarning: file%d.ts has an unused import\n' $i >&2; fi
done
exit 2`;

const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"], IN_PROCESS);
for (let folder = 0; folder < FOLDERS; folder++) {
  mkdirSync(atlas.path(`repo/src/part${folder}`), { recursive: true });
  for (let file = 0; file < FILES_EACH; file++)
    writeFileSync(atlas.path(`repo/src/part${folder}/file${file}.ts`), `export const value${file} = ${folder};\n`);
}
atlas.write("repo/src/part137/retry.ts", sourceWith(3, 100));
atlas.write("repo/.git/HEAD", "ref: refs/heads/main\n");
atlas.write("repo/.gitignore", "dist\n");
atlas.write("repo/dist/bundle.js", "function retryBudget() {}\n");
atlas.write("repo/build.sh", BUILD);
const chart = PNG.sync.write(new PNG({ width: 320, height: 200 }));
atlas.write("repo/chart.png", chart);

t.test("find, read, change, build, find the error and see a picture, in 8 calls and 20 KB", async (t) => {
  const { raw } = await startBridge(t, laptop, { flags: ["--view", "text"] });
  const results = [];
  async function call(name, input) {
    const { isError, content } = await raw(name, { machine_id: "atlas", ...input });
    if (isError) throw new Error(content[0].text);
    results.push(content);
    return { ...JSON.parse(content[0].text), image: content.find(({ type }) => type === "image") };
  }

  const { matches } = await call("file_search", { path: "repo", pattern: "function retryBudget" });
  t.match(matches, { length: 1, 0: { path: /src\/part137\/retry\.ts$/, line: 201 } });
  const [{ path, line }] = matches;
  const around = await call("file_read", { path, start_line: line - 5, line_count: 15 });
  t.match(around, { content: /const attempts = 3;/, totalLines: 404 });

  const edits = [
    { old_text: "attempts = 3", new_text: "attempts = 5" },
    { old_text: "* 100", new_text: "* DELAY" },
  ];
  await call("file_edit", { path, edits });
  t.equal(atlas.read("repo/src/part137/retry.ts"), sourceWith(5, "DELAY"));

  const build = await call("run_command", { command: "bash build.sh", cwd: "repo" });
  t.match(build, { status: "exited", exitCode: 2, truncated: true });
  const found = await call("job_logs", { job_id: build.outputId, grep: "error" });
  t.equal(found.content, "error TS2304: src/part137/retry.ts:203: no name DELAY\n");

  const { image } = await call("file_read", { path: "repo/chart.png" });
  t.has(image, { mimeType: "image/png", data: chart.toString("base64") });

  const bytes = Buffer.byteLength(JSON.stringify(results));
  t.ok(results.length <= 8 && bytes <= 20_000, `${results.length} calls and ${bytes} bytes`);
});
