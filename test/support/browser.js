// The Chromium on the PATH, driven by Playwright.
import { execFileSync } from "node:child_process";
import axe from "axe-core";
import { chromium } from "playwright-core";
import { until } from "./wait.js";

export async function launchBrowser(t) {
  const browser = await chromium.launch({
    executablePath: execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim(),
    args: ["--disable-gpu", "--disable-quic"],
  });
  t.teardown(() => browser.close());
  return browser;
}

const WIDE = { width: 1200, height: 760 };
const PHONE = { width: 390, height: 760 };

/** mesh's page, signed in to one machine. Everything is found as a screen reader would find it. */
export class Tab {
  /** Uncaught errors, violations of the security policy, and requests to any other server. */
  problems = [];

  static async open(browser, machine) {
    const context = await browser.newContext({ viewport: WIDE, permissions: ["clipboard-read", "clipboard-write"] });
    context.setDefaultTimeout(60_000);
    const tab = new Tab(await context.newPage(), (await machine.call("POST", "/v1/ui", {})).url);
    await tab.page.goto(tab.link);
    await tab.page.getByRole("heading", { name: "Machines" }).waitFor();
    return tab;
  }

  constructor(page, link) {
    Object.assign(this, { page, link, origin: new URL(link).origin });
    page.on("pageerror", (error) => this.problems.push(error.stack));
    page.on("console", (message) => /Policy|Trusted/.test(message.text()) && this.problems.push(message.text()));
    page.on("request", (request) => request.url().includes(this.origin) || this.problems.push(request.url()));
  }

  /** The dialog if one is open, and otherwise the whole page. */
  get #front() {
    return this.page.locator("dialog[open], body:not(:has(dialog[open]))");
  }

  async click(name) {
    const [button, link] = ["button", "link"].map((role) => this.#front.getByRole(role, { name, exact: true }));
    await button.or(link).first().click();
  }

  field(label) {
    return this.#front.getByLabel(label, { exact: true });
  }

  row(text) {
    return this.page.getByRole("row").filter({ hasText: text }).first();
  }

  sees(text, scope = this.page) {
    return scope.getByText(text).first().waitFor();
  }

  /** The lines that the terminal shows. */
  async screen() {
    return (await this.page.locator(".xterm-rows > div").allTextContents()).map((line) => line.trimEnd()).join("\n");
  }

  shows(pattern) {
    return until(`${pattern} on the screen`, async () => pattern.exec(await this.screen()));
  }

  /** What axe finds serious in light and wide, and in dark and narrow, where nothing may stick out either. */
  async faults() {
    const { page } = this;
    if (!(await page.evaluate("'axe' in window"))) await page.evaluate(axe.source);
    const examine = async (rules) => {
      const options = JSON.stringify({ resultTypes: ["violations"], runOnly: rules });
      return (await page.evaluate(`axe.run(${options}).then((result) => result.violations)`))
        .filter(({ impact }) => impact === "serious" || impact === "critical")
        .map(({ id, nodes }) => `${id}: ${nodes[0].html}`);
    };
    const faults = await examine();
    await page.emulateMedia({ colorScheme: "dark" });
    await page.setViewportSize(PHONE);
    faults.push(...(await examine(["color-contrast", "scrollable-region-focusable"])));
    if ((await page.evaluate("document.documentElement.scrollWidth")) > PHONE.width) faults.push("too wide");
    await page.setViewportSize(WIDE);
    await page.emulateMedia({ colorScheme: "light" });
    return faults;
  }
}
