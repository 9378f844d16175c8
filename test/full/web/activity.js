export async function activity(t, { tab, page, laptop, atlas }) {
  await laptop.call("PATCH", "/v1/access/atlas", { capabilities: ["exec"] });
  await tab.click("Activity");
  const trail = page.getByRole("table", { name: "Audit trail" });
  const column = async (index) => new Set(await trail.locator(`tbody tr > :nth-child(${index})`).allInnerTexts());

  await tab.field("Done by").selectOption("atlas");
  await tab.field("Client").selectOption("cli");
  await tab.sees("No entries match");
  await atlas.exec("laptop", "echo by-rest");
  await laptop.ok("exec", "local", "echo by-laptop");
  await atlas.ok("exec", "laptop", "echo by-cli");
  await tab.sees("echo by-cli", trail);
  t.strictSame(await column(2), new Set(["atlas cli"]));
  await page.reload();
  await tab.sees("echo by-cli", trail);
  t.strictSame(await column(2), new Set(["atlas cli"]), "the filter is in the URL");

  const { listen } = await laptop.call("POST", "/v1/forwards", { machine: "atlas", port: 8888, localPort: 0 });
  await tab.sees("localhost:8888", tab.row(listen));
  t.strictSame(await tab.faults(), []);
  await tab.click(`Close: ${listen}`);
  await tab.sees("None is open");
  t.strictSame((await laptop.call("GET", "/v1/forwards")).forwards, []);

  await tab.field("Done by").selectOption("laptop");
  await tab.field("Client").selectOption("web");
  await tab.field("Done on").selectOption("atlas");
  await tab.sees("job.cancel", trail);
  t.strictSame(await column(2), new Set(["laptop web"]));
  const { entries } = await atlas.call("GET", "/v1/audit?client=web");
  const listings = entries.filter(({ action }) => action === "file.list").map(({ detail }) => detail.path);
  t.ok(listings.filter((path) => path === atlas.path("work")).length <= 3, "polling does not flood the trail");
  t.ok(listings.includes(atlas.path("work/many")), "and hides no folder");

  await tab.field("Done on").selectOption("Others, from here");
  await tab.field("Done to").selectOption("atlas");
  await tab.sees(atlas.path("work/many"), trail);
}
