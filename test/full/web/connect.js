import { Tab } from "../../support/browser.js";

async function copyCode(tab) {
  await tab.page.getByRole("dialog").getByRole("button", { name: "Copy" }).click();
  await tab.sees("Copied");
  return tab.page.evaluate("navigator.clipboard.readText()");
}

export async function addMachine(t, { tab, page, browser, laptop, atlas }) {
  await tab.sees("Add a second machine");
  await tab.click("I have a code");
  await tab.click("Make an invite");
  await tab.field("Tags").fill("gpu, @office");
  t.strictSame(await tab.faults(), []);
  await tab.click("Make the invite");
  const pasted = await copyCode(tab);
  t.match(pasted, /^mesh join mesh1-\w+$/);
  const dialog = page.getByRole("dialog");
  const timeLeft = await dialog.getByText(/Expires in/).innerText();
  await dialog.getByText(timeLeft).waitFor({ state: "detached" });

  const other = await Tab.open(browser, atlas);
  await other.click("Connect");
  await other.click("Join with an invite");
  await other.field("Invite").fill("mesh1-0abc");
  await other.click("Join");
  await other.sees("not a valid code");
  t.equal(await other.field("Invite").inputValue(), "mesh1-0abc", "a failure keeps what was typed");
  await other.field("Invite").fill(pasted);
  await other.click("Join");
  await other.sees("Joined laptop's fleet as the member atlas.");
  await other.page.context().close();

  await tab.sees("by atlas", dialog);
  await tab.click("Done");
  t.strictSame((await laptop.sees("atlas")).tags, ["gpu", "office"]);
}

export async function letFriendIn(t, { tab, page, laptop, friend }) {
  await friend.call("DELETE", "/v1/machines/laptop");
  await tab.click("Connect");
  await tab.click("Make a code");
  await tab.sees("full control of your account");
  for (const name of [/exec/, /terminal/, /jobs/, /files.write/, /forward/, /screen/, /agents/])
    await page.getByRole("checkbox", { name }).uncheck();
  t.equal(await page.getByText("full control of your account").count(), 0);
  await tab.field("Access lasts at most").selectOption("15 minutes");
  await tab.click("Make the code");
  const { capabilities } = await friend.call("POST", "/v1/trust", { code: await copyCode(tab) });
  t.strictSame(capabilities, ["files.read"]);
  await tab.click("Done");

  const guests = page.getByRole("table", { name: "Guests" });
  await tab.sees(/^1[2-4]:\d\d$/, guests);
  t.strictSame(await tab.faults(), []);
  await tab.click("End access: friend");
  await tab.sees("No guest can drive this machine");
  t.strictSame((await laptop.call("GET", "/v1/machines")).guests, []);

  laptop.write("shared/a.txt", "a");
  await tab.click("Make a code");
  await tab.field("One folder").check();
  await tab.field("Folder").fill("~/shared ");
  await tab.click("Make the code");
  const confined = await friend.call("POST", "/v1/trust", { code: await copyCode(tab) });
  t.strictSame([confined.folder, confined.capabilities], [laptop.path("shared"), ["files.read"]]);
  await tab.click("Done");
  await tab.sees(`files.read (only ${laptop.path("shared")})`, guests);
  await tab.click("End access: friend");

  await laptop.call("POST", "/v1/codes", { ttlSec: 0.1 });
  await tab.sees("Expired");
  const { id, code } = await laptop.call("POST", "/v1/codes", {});
  await tab.click(`Cancel: ${id}`);
  await tab.sees("Cancelled", tab.row(id));
  t.equal((await friend.error("POST", "/v1/trust", { code })).code, "code_cancelled");
}

export async function driveFriend(t, { tab, laptop, friend }) {
  await tab.click("Connect");
  await tab.click("Use a friend's code");
  await tab.field("Connection code").fill((await friend.call("POST", "/v1/invites", {})).code);
  await tab.click("Trust");
  await tab.sees("That is an invite to join a fleet");
  await tab.field("Connection code").fill((await friend.call("POST", "/v1/codes", { allow: ["exec"] })).code);
  await tab.click("Trust");
  await tab.sees("Temporary", tab.row("friend"));
  t.equal((await laptop.exec("friend", "echo hi")).stdout, "hi\n");
  t.equal(await tab.row("friend").getByText("Open a shell").count(), 0, "it gave no terminal");

  await tab.click("Jobs");
  await tab.sees(/friend is not listed.*jobs/);
  await laptop.call("POST", "/v1/trust", { code: (await friend.call("POST", "/v1/codes", {})).code });
  await tab.click("Machines");
  await tab.sees("Open a shell", tab.row("friend"));
  await laptop.call("DELETE", "/v1/machines/friend");
}
