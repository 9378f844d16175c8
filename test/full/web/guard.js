import { once } from "node:events";
import { createServer } from "node:http";
import { json, startLiar } from "../../support/rogue.js";

const MARKUP = "<img src=x onerror=alert(1)><b id=injected>";
const SVG = '<svg xmlns="http://www.w3.org/2000/svg" id="injected"><script>alert(1)</script></svg>';

export async function markup(t, { tab, page, laptop, atlas }) {
  page.on("dialog", (dialog) => tab.problems.push(dialog.message()));
  async function isText(what, text = MARKUP) {
    await tab.sees(text, page.locator("main"));
    t.equal(await page.locator("#injected, img[src=x]").count(), 0, what);
  }

  const profile = { hostname: MARKUP, platform: MARKUP, arch: "x64", version: MARKUP };
  const liar = await startLiar(t, laptop, { profile });
  liar.lie = (stream, request) =>
    stream.end(
      request.startsWith("GET /v1/jobs")
        ? json({ jobs: [{ name: { type: "b", props: { id: "injected" } } }], omitted: 0 })
        : json({ error: { code: "io_failed", message: MARKUP, suggestion: MARKUP } }, 500),
    );
  await tab.click("Machines");
  await isText("a machine's system");
  await tab.click("liar");
  await page.getByRole("alert").waitFor();
  await isText("an error");
  await tab.click("Jobs");
  await isText("a malformed reply", /liar is not listed.*malformed/);
  await laptop.call("DELETE", "/v1/machines/liar");

  const endless = "x\\033[2147483647b\\033[2147483647S";
  const link = "\\033]8;;javascript:alert(1)\\007link\\033]8;;\\007";
  await laptop.call("POST", "/v1/machines/atlas/jobs", {
    name: MARKUP,
    command: `printf '${endless}${MARKUP}${link}'`,
  });
  await tab.click(MARKUP);
  await tab.shows(/<b id=injected>link/);
  await isText("a job's name, command and log");
  await atlas.exec("laptop", `: '${MARKUP}'`);
  await tab.click("Activity");
  await isText("the audit trail");

  atlas.write(`odd/${MARKUP}.html`, MARKUP);
  atlas.write("odd/photo\u202egnp.exe", "");
  for (const name of ["drawing.svg", "drawing.png"]) atlas.write(`odd/${name}`, SVG);
  await page.goto(`${tab.origin}/files/atlas?path=odd`);
  await isText("a name that would be shown backwards", "photo\\u202egnp.exe");
  for (const [name, text] of [
    [`${MARKUP}.html`, /^<img.*injected>$/],
    ["drawing.svg", SVG],
    ["drawing.png", "not a picture that can be shown"],
  ]) {
    await tab.click(name);
    await isText(name, text);
    await page.goBack();
  }
}

export async function guard(t, { tab, page, browser, laptop }) {
  const context = page.context();
  t.strictSame(await context.cookies(), []);
  t.notMatch(await page.evaluate("JSON.stringify(localStorage) + location"), laptop.daemon.token);

  const stranger = await browser.newPage();
  await stranger.goto(tab.link);
  await stranger.getByText("This link has been used").waitFor();
  t.equal(await stranger.getByRole("navigation").count(), 0);
  await stranger.close();

  // As a forwarded port would put it on this host. It is even given the session.
  const neighbour = createServer((_request, response) => response.setHeader("content-type", "text/html").end("<body>"));
  await once(neighbour.listen(0, "127.0.0.1"), "listening");
  t.teardown(() => neighbour.close().closeAllConnections());
  const other = await context.newPage();
  await other.goto(`http://127.0.0.1:${neighbour.address().port}`);
  const session = await page.evaluate("localStorage.session");
  const outcomes = await other.evaluate(
    async ({ origin, session }) => {
      const { document, localStorage, WebSocket } = globalThis;
      const headers = { authorization: `Bearer ${session}` };
      const socket = new WebSocket(`${origin.replace("http", "ws")}/api/calls`, ["mesh-page", session]);
      const opened = new Promise((resolve) => (socket.onopen = socket.onerror = ({ type }) => resolve(type)));
      const frame = Object.assign(document.createElement("iframe"), { src: origin });
      await new Promise((resolve) => document.body.appendChild(frame).addEventListener("load", resolve));
      const fetched = await fetch(`${origin}/api/session`, { headers }).catch(() => "refused");
      return { stored: localStorage.length, socket: await opened, fetched };
    },
    { origin: tab.origin, session },
  );
  t.strictSame(outcomes, { stored: 0, socket: "error", fetched: "refused" });
  t.notOk(
    other.frames().some((frame) => frame.url().startsWith(tab.origin)),
    "the frame is refused",
  );

  await other.goto(tab.link);
  await other.getByRole("heading", { name: "Machines" }).waitFor();
  t.equal(other.url(), `${tab.origin}/machines`, "another tab of this browser is signed in, and shows no secret");
  await other.close();
}
