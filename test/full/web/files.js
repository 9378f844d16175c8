import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import { PNG } from "pngjs";
import { must } from "../../support/machine.js";

async function drop(page, files) {
  const dataTransfer = await page.evaluateHandle((files) => {
    const transfer = new globalThis.DataTransfer();
    for (const [name, text] of Object.entries(files)) transfer.items.add(new File([text], name));
    return transfer;
  }, files);
  await page.dispatchEvent("main", "drop", { dataTransfer });
}

export async function files(t, { tab, page, atlas }) {
  const bytes = randomBytes(3_000_000);
  atlas.write("work/a #1 é%.bin", bytes);
  atlas.write("work/notes.txt", "héllo\n");
  atlas.write("work/plot.png", PNG.sync.write(new PNG({ width: 7, height: 5 })));
  await must(atlas, "ln -s notes.txt work/link; mkdir work/many; cd work/many; seq -f 'File[%05g]' 5000 | xargs touch");

  await tab.click("Files");
  await tab.field("Machine").selectOption("atlas");
  await tab.click("work");
  await tab.sees("2.9 MiB", tab.row("a #1"));
  t.strictSame(await tab.faults(), []);
  const [download] = await Promise.all([page.waitForEvent("download"), tab.click("Download: a #1 é%.bin")]);
  t.equal(download.suggestedFilename(), "a #1 é%.bin");
  t.ok(readFileSync(await download.path()).equals(bytes));

  await tab.click("link → notes.txt");
  await tab.sees("héllo");
  await page.goBack();
  await tab.click("plot.png");
  await page.waitForFunction(() => globalThis.document.querySelector("main img")?.naturalWidth === 7);
  await tab.click("work");
  await tab.sees("5 items");
  atlas.write("work/late.txt", "");
  await tab.row("late.txt").waitFor();

  await drop(page, { "notes.txt": "mine", "new.txt": "new" });
  await tab.sees("Replace notes.txt?");
  await tab.click("Skip");
  await tab.row("new.txt").waitFor();
  t.strictSame([atlas.read("work/notes.txt"), atlas.read("work/new.txt")], ["héllo\n", "new"]);
  await drop(page, { "notes.txt": "mine" });
  await tab.sees("Replace notes.txt?");
  await tab.click("Replace");
  await tab.sees("Uploaded notes.txt.");
  t.equal(atlas.read("work/notes.txt"), "mine");
  await drop(page, { many: "x" });
  await tab.sees("Could not upload 1 file.");
  await tab.click("Dismiss");

  const { pid } = atlas.daemon;
  await page.route("**/api/upload*", (route) => (process.kill(pid, "SIGSTOP"), route.continue()), { times: 1 });
  await page.locator("input[type=file]").setInputFiles(atlas.write("big.bin", Buffer.concat([bytes, bytes])));
  await page.getByRole("progressbar", { name: /Uploading big.bin/ }).waitFor();
  process.kill(pid, "SIGCONT");
  await tab.sees("Uploaded big.bin.");
  t.ok(readFileSync(atlas.path("work/big.bin")).equals(Buffer.concat([bytes, bytes])));

  await tab.click("many");
  await tab.sees("5,000 items");
  const names = page.locator("tbody th");
  const count = await names.count();
  t.ok(count <= 256, "a page at a time");
  await tab.click("Next");
  await tab.sees(`File[${String(count + 1).padStart(5, "0")}]`, names.first());
  await tab.field("Find in this folder").fill("file[04999");
  await tab.sees("File[04999]", names.first());

  await tab.field("Path").fill("~/.mesh/daemon.json");
  await tab.click("Go");
  await tab.sees("state folder", page.getByRole("alert"));
}
