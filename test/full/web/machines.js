export async function machines(t, { tab, page, laptop, atlas }) {
  await tab.click("Machines");
  await tab.sees("87%", tab.row("atlas"));
  await tab.sees(/ ms/, tab.row("atlas"));
  t.match(
    await tab.row("atlas").innerText(),
    /@gpu\s@office\s+Online\sLAN · [\d.]+ ms\s+Linux \w+\smesh \d[^]* on \d+ core/,
  );
  t.strictSame(await tab.faults(), []);

  await tab.click("atlas");
  await tab.sees("1.0 GiB of 40.0 GiB in use");
  t.strictSame(await tab.faults(), []);
  const rename = page.getByRole("button", { name: "Rename" });
  await rename.press("Enter");
  await tab.field("Name").fill("laptop");
  await page.keyboard.press("Enter");
  await page.getByRole("dialog").getByRole("alert").waitFor();
  await tab.field("Name").fill("titan");
  await page.keyboard.press("Enter");
  await page.getByRole("heading", { name: "titan", exact: true }).waitFor();
  t.ok(await rename.evaluate((button) => button.matches(":focus")), "the focus returns from a dialog");
  await laptop.call("PATCH", "/v1/machines/titan", { name: "atlas" });
  await page.getByRole("heading", { name: "atlas", exact: true }).waitFor();

  await tab.click("Edit tags");
  await tab.field("Tags").fill("GPU lab");
  await tab.click("Save");
  await tab.sees("@lab");
  t.strictSame((await laptop.sees("atlas")).tags, ["gpu", "lab"]);

  const refusal = async () => (await atlas.error("POST", "/v1/machines/laptop/exec", { command: "true" })).code;
  await tab.click("Narrow access");
  await page.getByRole("checkbox", { name: /exec/ }).uncheck();
  await tab.click("Save");
  await tab.sees("it could get round this");
  t.equal(await refusal(), "capability_denied");

  await tab.click("Block");
  await tab.sees("will refuse its requests");
  await page.keyboard.press("Escape");
  t.equal(await refusal(), "capability_denied", "nothing happens before the confirmation");
  await tab.click("Block");
  await tab.click("Block");
  await tab.sees("Blocked atlas");
  t.equal(await refusal(), "blocked");
  t.strictSame(await tab.faults(), []);
  await tab.click("Unblock");
  await tab.click("Unblock");
  await laptop.sees("atlas", { blocked: false });
  await page.reload();
}

export async function removal(t, { tab, page, laptop, atlas }) {
  await tab.click("Machines");
  await atlas.down();
  await tab.click("Why is atlas offline?");
  await tab.sees("Its daemon was stopped.");
  await tab.sees("Run mesh up on atlas.");
  const url = page.url();
  await page.goto(`${tab.origin}/files/atlas`);
  await tab.sees("atlas is offline");

  await page.goto(url);
  await tab.click("Remove");
  await tab.sees("This cannot be undone");
  t.strictSame(await tab.faults(), []);
  await tab.click("Remove");
  await tab.sees("Add a second machine");
  t.strictSame(await laptop.names(), ["laptop"]);
  await page.goto(url);
  await tab.sees("There is no such machine");
}
