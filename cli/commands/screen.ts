import { writeFileSync } from "node:fs";
import { resolve } from "node:path";
import type { Command } from "commander";
import { MeshError, messageOf } from "../../daemon/base/errors.js";
import { DaemonClient } from "../../daemon/client/client.js";
import type { Desktop } from "../../daemon/features/screen/api.js";
import { define, defineReport, parseCount } from "../arguments.js";
import { print, report, say, warn } from "../output.js";

export function register(program: Command): void {
  const client = new DaemonClient();

  defineReport(
    program,
    "screenshot <machine>",
    "save a picture of a machine's screen",
    "mesh screenshot atlas -o a.png",
  )
    .option("-d, --display <number>", "which display (default: 1, the primary)", parseCount)
    .option("-o, --output <file>", "where to save it (default: MACHINE-TIME.png)")
    .option("--small", "scale it down, as an agent sees it")
    .action(async (machine: string, options: { display?: number; output?: string; small?: boolean }) => {
      const query = { display: options.display, full: !options.small };
      const { png, ...shot } = await client.call("GET /v1/screenshot", query, { machine });
      const file = resolve(options.output ?? `${`${machine}-${shot.takenAt}`.replace(/[^\w-]/g, "")}.png`);
      try {
        // The time in a default name is the other machine's word, so it never replaces a file.
        writeFileSync(file, png, { encoding: "base64", mode: 0o600, flag: options.output ? "w" : "wx" });
      } catch (error) {
        throw new MeshError("io_failed", `Could not save the picture: ${messageOf(error)}.`, {
          suggestion: "Name a file in a folder that you can write to, with --output.",
        });
      }
      report({ ...shot, file }, () => print(shot.caption, `Saved as ${file}`));
    });

  const screen = define(program, "screen", "allow or stop screenshots of this machine", "mesh screen on");

  defineReport(screen, "on", "allow screenshots for 24 hours", "mesh screen on").action(async () =>
    report(await client.call("POST /v1/screen/on", { desktop: ownDesktop() }), ({ problem }) => {
      say("Screen sharing is on for 24 hours. To end it sooner: mesh screen off");
      if (problem) warn([`a screenshot would not work now. ${problem}`]);
    }),
  );

  defineReport(screen, "off", "stop allowing them", "mesh screen off").action(async () =>
    report(await client.call("POST /v1/screen/off", {}), () => say("Screen sharing is off.")),
  );
}

/** A daemon that started before the desktop does not know of it. A display that SSH forwards is another machine's. */
function ownDesktop(): Desktop | undefined {
  const { DISPLAY, XAUTHORITY, WAYLAND_DISPLAY, XDG_RUNTIME_DIR, DBUS_SESSION_BUS_ADDRESS } = process.env;
  if (!WAYLAND_DISPLAY && !DISPLAY?.startsWith(":")) return undefined;
  return { DISPLAY, XAUTHORITY, WAYLAND_DISPLAY, XDG_RUNTIME_DIR, DBUS_SESSION_BUS_ADDRESS };
}
