// Debian's Chromium, or whichever is on the PATH, driven by Playwright.
import { execFileSync } from "node:child_process";
import { chromium } from "playwright-core";

export async function launchBrowser(t) {
  const browser = await chromium.launch({
    executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
    args: ["--disable-gpu", "--disable-quic"],
  });
  t.teardown(() => browser.close());
  return browser;
}

/** A page that is signed in to `machine`. Its `problems` are its uncaught errors and its policy's violations. */
export async function openPage(browser, machine, options) {
  const context = await browser.newContext({ viewport: { width: 1200, height: 760 }, ...options });
  await context.grantPermissions(["clipboard-read", "clipboard-write"]);
  context.setDefaultTimeout(60_000);
  const page = await context.newPage();
  page.problems = [];
  page.on("pageerror", (error) => page.problems.push(error.stack));
  page.on("console", (message) => /Policy|Trusted/.test(message.text()) && page.problems.push(message.text()));
  page.link = (await machine.call("POST", "/v1/ui", {})).url;
  page.origin = new URL(page.link).origin;
  await page.goto(page.link);
  await page.getByRole("heading", { name: "Machines" }).waitFor();
  return page;
}
