import { until } from "../../support/wait.js";

export async function terminals(t, { tab, page, laptop, atlas }) {
  const loaded = () => page.evaluate("performance.getEntriesByType('resource').map(({ name }) => name).join()");
  await tab.click("Terminals");
  await tab.sees("No terminals are open");
  t.notMatch(await loaded(), /emulator/, "the emulator comes with the first terminal");
  await tab.click("Open a shell");
  await tab.field("Machine").selectOption("atlas");
  await tab.click("Open");
  await tab.sees("Connected");
  await page.keyboard.type("kept='é世界🙂'; echo \"<$kept>\"\n");
  await tab.shows(/^<é世界🙂>$/m);
  t.strictSame(await tab.faults(), []);

  const cols = async () => (await laptop.call("GET", "/v1/machines/atlas/terminals")).sessions[0].cols;
  await page.setViewportSize({ width: 800, height: 760 });
  await until("a narrower terminal", async () => (await cols()) > 60 && (await cols()) < 100);
  await page.setViewportSize({ width: 1200, height: 760 });

  // More than a terminal holds of unread input.
  const paste = "é0123456789".repeat(60_000);
  await page.keyboard.type(`stty raw -echo; echo "rea""dy"; head -c ${Buffer.byteLength(paste)} >pasted; stty sane\n`);
  await tab.shows(/ready/);
  await page.evaluate((text) => navigator.clipboard.writeText(text), paste);
  await page.keyboard.press("Control+Shift+V");
  await until("the paste", () => atlas.read("pasted") === paste);

  await page.reload();
  await tab.sees("Connected");
  await tab.shows(/^<é世界🙂>$/m);
  await atlas.kill();
  await page.keyboard.type('echo "$kept" >>typed; echo "do""ne"\n');
  await atlas.up();
  await tab.shows(/^done$/m);
  t.equal(atlas.read("typed"), "é世界🙂\n", "what was typed meanwhile arrives once");

  await page.keyboard.press("Control+,");
  t.ok(await tab.field("Screen reader mode").evaluate((box) => box.matches(":focus")), "the focus can leave");
  await page.keyboard.press("Space");
  await page.locator(".xterm-accessibility").getByText("done").last().waitFor({ state: "attached" });
  await page.keyboard.press("Space");
  await page.keyboard.press("Shift+Tab");
  await page.keyboard.type("exit 3\n");
  await tab.sees("Exited with 3");
  await tab.click("Terminals");
  await tab.click("Close: bash on atlas");
  await tab.sees("No terminals are open");
}

export async function watching(t, { tab, page, laptop, friend }) {
  await friend.call("POST", "/v1/trust", { code: (await laptop.call("POST", "/v1/codes", {})).code });
  const there = "/v1/machines/laptop/terminals";
  await tab.click("Terminals");
  const { id } = await friend.call("POST", there, { kind: "agent", title: "repair", cols: 90, rows: 20 });
  const type = (data) => friend.call("POST", `${there}/${id}/input`, { data });
  await tab.sees("Guest", tab.row("repair"));
  t.strictSame(await tab.faults(), []);

  await tab.click("Watch: repair on laptop");
  await tab.sees(/^Watching$/);
  await page.locator(".xterm").click();
  await page.keyboard.type("touch watched\n");
  await type(`printf '\\033[6n'; read -sd R place; echo "answered at $(stty size)"\n`);
  await tab.shows(/answered at 20 90/);
  t.notMatch(await tab.screen(), /watched/, "a watcher types nothing");

  await tab.click("Type");
  await tab.sees("Connected");
  await page.keyboard.type("echo $((6 * 7))x\n");
  const read = `${there}/${id}/output?waitFor=42x&timeoutMs=45000`;
  t.equal((await friend.call("GET", read)).returnedBecause, "matched");

  await tab.click("Close: repair on laptop");
  await tab.click("Close it");
  await tab.sees("No terminals are open");
  await page.goto(`${tab.origin}/terminals/${id}`);
  await tab.shows(/^42x$/m);
}
