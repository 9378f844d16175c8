import { execFileSync, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, readFileSync, rmSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { PNG } from "pngjs";
import t from "tap";
import { chooseCamera } from "../../dist/daemon/platform/capture/choose.js";
import { systemPrograms } from "../../dist/daemon/platform/capture/programs.js";
import { powerShell } from "../../dist/daemon/platform/windows/system-programs.js";
import { exactly } from "../support/exactly.js";
import { startFleet } from "../support/machine.js";
import { startBridge } from "../support/mcp.js";
import { needs, needsLinux } from "../support/needs.js";

const { laptop, atlas } = await startFleet(t, ["laptop", "atlas"]);
const SHOT = "/v1/machines/atlas/screenshot";
const pixel = ({ data, width }, x, y) => [...data.subarray((y * width + x) * 4).subarray(0, 3)];

t.test("sharing is off at first, lapses after a day, and is audited", needsLinux, async (t) => {
  const off = { code: exactly("screen_off"), suggestion: /mesh screen on/ };
  t.match(await laptop.error("GET", SHOT), off);
  const { sharedUntil, problem } = await atlas.json("screen", "on");
  t.equal(Math.round((Date.parse(sharedUntil) - Date.now()) / 60_000), 24 * 60);
  t.match(problem, /no display/);
  t.match(await laptop.error("GET", SHOT), { code: exactly("screen_unavailable"), message: /no display/ });
  await atlas.call("POST", "/v1/screen/off");
  t.match(await laptop.error("GET", SHOT), off);
  const consent = (hours) => JSON.stringify({ sharedUntil: new Date(Date.now() + hours * 3600_000) });
  for (const [text, message] of [
    [consent(-3), /lapsed 3 hours ago/],
    [consent(48), /off/],
    ["{", /off/],
  ]) {
    atlas.write(".mesh/screen.json", text);
    t.match(await laptop.error("GET", SHOT), { ...off, message });
  }
  const actions = (await atlas.call("GET", "/v1/audit")).entries.map(({ action }) => action);
  t.strictSame(
    actions.filter((action) => action.startsWith("screen.")),
    ["screen.on", "screen.off"],
  );
});

t.test("real pictures of two monitors under Xvfb", needs("Xvfb", "xrandr", "xsetroot", "import"), async (t) => {
  const xvfb = spawn("Xvfb", ["-displayfd", "1", "-noreset", "-screen", "0", "2400x600x24"], {
    stdio: ["ignore", "pipe", "ignore"],
  });
  t.teardown(() => xvfb.kill());
  const DISPLAY = `:${String(await once(xvfb.stdout, "data")).trim()}`;
  const x = (program, ...args) => execFileSync(program, args, { env: { PATH: process.env.PATH, DISPLAY } });
  // Red for 400 pixels, then blue.
  const row = [...Array(50).fill("0xff"), ...Array(250).fill("0x00")].join();
  const bitmap = atlas.write("b.xbm", `#define b_width 2400\n#define b_height 1\nstatic char b_bits[] = {\n${row}};\n`);
  x("xsetroot", "-bitmap", bitmap, "-fg", "#ff0000", "-bg", "#0000ff");
  x("xrandr", "--setmonitor", "left", "400/100x300/75+0+0", "screen");
  x("xrandr", "--setmonitor", "*right", "2000/500x600/150+400+0", "none");

  t.match(await atlas.sh(`DISPLAY=${DISPLAY} mesh screen on --json`), { stdout: /"problem": null/ });
  await atlas.ok("down");
  await atlas.up();
  await atlas.sees("laptop");
  await laptop.sees("atlas");

  t.match(await laptop.ok("screenshot", "atlas", "-d", "2", "-o", "a.png"), /^Display 2 of 2, 400x300, taken 20.*Z\./);
  const left = PNG.sync.read(readFileSync(laptop.path("a.png")));
  t.strictSame(
    [left.width, left.height, pixel(left, 0, 0), pixel(left, 399, 299)],
    [400, 300, [255, 0, 0], [255, 0, 0]],
  );

  const [image, text] = (await (await startBridge(t, laptop)).raw("screenshot", { machine_id: "atlas" })).content;
  t.match(text.text, /^Display 1 of 2 \(primary\), 2000x600, scaled down to 1568x470, taken/);
  const right = PNG.sync.read(Buffer.from(image.data, "base64"));
  t.strictSame([right.width, pixel(right, 0, 0), pixel(right, 1567, 469)], [1568, [0, 0, 255], [0, 0, 255]]);

  t.match(await laptop.error("GET", `${SHOT}?display=3`), {
    code: exactly("invalid_argument"),
    message: /has 2 displays/,
  });
  t.notOk(existsSync(atlas.path(".mesh/capture")), "no picture stays behind");
  xvfb.kill();
  await once(xvfb, "close");
  t.match(await laptop.error("GET", SHOT), { code: exactly("screen_unavailable"), message: /cannot be opened/ });
});

t.test("GNOME is captured through a stand-in portal", needs("gjs", "dbus-daemon"), async (t) => {
  const DBUS_SESSION_BUS_ADDRESS = `unix:path=${atlas.path("bus")}`;
  const bus = atlas.spawn(["dbus-daemon", "--session", "--print-address", `--address=${DBUS_SESSION_BUS_ADDRESS}`]);
  await bus.waitFor(/guid/);
  const picture = atlas.write("desktop.png", PNG.sync.write(new PNG({ width: 30, height: 20 })));
  const saved = atlas.path("Screenshot é.png");
  const script = fileURLToPath(new URL("../support/portal.gjs", import.meta.url));
  const variable = `DBUS_SESSION_BUS_ADDRESS=${DBUS_SESSION_BUS_ADDRESS}`;
  await atlas.spawn([variable, "LANG=C.UTF-8", "gjs", script, picture, saved]).waitFor(/ready/);

  await atlas.call("POST", "/v1/screen/on", { desktop: { WAYLAND_DISPLAY: "none", DBUS_SESSION_BUS_ADDRESS } });
  t.match(await laptop.call("GET", SHOT), { width: 30, height: 20 });
  t.notOk(existsSync(saved), "no copy stays among the user's pictures");
  rmSync(picture);
  t.match(await laptop.error("GET", SHOT), { code: exactly("screen_unavailable"), message: /desktop refused/ });
});

t.test("a busy picture from a stand-in grim shrinks to suit an agent", needsLinux, async (t) => {
  const noise = Object.assign(new PNG({ width: 800, height: 600 }), { data: randomBytes(800 * 600 * 4) });
  const file = atlas.write("noise.png", PNG.sync.write(noise));
  atlas.write("../bin/grim", `#!/bin/sh\ncp '${file}' "$3"\n`, { mode: 0o755 });
  await atlas.call("POST", "/v1/screen/on", { desktop: { WAYLAND_DISPLAY: "none" } });
  const { png, caption } = await laptop.call("GET", SHOT);
  t.ok(png.length < 1_000_000);
  t.match(caption, /800x600, scaled down/);
  atlas.write("noise.png", "not a picture");
  t.match(await laptop.error("GET", SHOT), { code: exactly("screen_unavailable"), message: /no usable picture/ });
});

t.test("each system's commands, against stand-in programs", async (t) => {
  const camera = (platform, env, answers) =>
    chooseCamera(platform, env, {
      has: (name) => name in answers,
      run: async (name, args) => (answers[name] === "echo" ? [name, ...args].join(" ") : answers[name](args)),
    });
  const captures = async (camera) => Promise.all((await camera.displays()).map(({ capture }) => capture("o'k.png")));
  const wayland = { WAYLAND_DISPLAY: "wayland-0", DISPLAY: ":0" };
  await t.rejects(camera("linux", { DISPLAY: ":0" }, {}).check(), { suggestion: /Install maim/ });
  await t.rejects(camera("linux", wayland, { import: "echo" }).check(), { suggestion: /Install grim/ });

  const outputs = `DP-1 "A"\n  Enabled: yes\n  Position: 9,0\nDP-2 "B"\n  Enabled: no\neDP-1 "C"\n  Enabled: yes\n  Position: 0,0\n`;
  t.strictSame(await captures(camera("linux", wayland, { grim: "echo", "wlr-randr": () => outputs })), [
    "grim -t png -o eDP-1 o'k.png",
    "grim -t png -o DP-1 o'k.png",
  ]);
  const gnome = { grim: () => Promise.reject(new Error("unsupported")), "gnome-screenshot": "echo" };
  t.strictSame(await captures(camera("linux", wayland, gnome)), ["gnome-screenshot --file o'k.png"]);

  const mac = (survey) =>
    camera("darwin", {}, { "/usr/bin/osascript": () => survey, "/usr/sbin/screencapture": "echo" });
  await t.rejects(mac("false 1\n").check(), { suggestion: /Privacy & Security > Screen Recording/ });
  await t.rejects(mac("true 0\n").check(), { message: /no display/ });
  t.equal((await captures(mac("true 2\n")))[1], "/usr/sbin/screencapture -x -t png -D 2 o'k.png");

  const powershell = (count) => (args) => {
    const script = Buffer.from(args.at(-1), "base64").toString("utf16le");
    return script.includes("Save") ? script : count;
  };
  const windows = (count) => camera("win32", {}, { [powerShell()]: powershell(count) });
  t.match((await captures(windows("2\r\n")))[1], /\$screens\[1\].*Save\('o''k\.png'/s);
  await t.rejects(windows("0\r\n").displays(), { message: /no display/ });
});

t.test("a capture program that hangs is given up on", (t) =>
  t.rejects(systemPrograms(process.env, 50).run("sleep", ["30"]), { message: /sleep did not answer within 0.05 s/ }),
);
