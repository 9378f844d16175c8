import { spawn } from "node:child_process";
import type { Command } from "commander";
import { within } from "../../daemon/base/async.js";
import { formatDuration } from "../../daemon/base/text.js";
import { DaemonClient } from "../../daemon/client/client.js";
import { systemProgram } from "../../daemon/control.js";
import { defineReport } from "../arguments.js";
import { print, report, say } from "../output.js";
import { upIfNeeded } from "./daemon.js";

const OPENERS: Partial<Record<NodeJS.Platform, [program: string, ...args: string[]]>> = {
  darwin: ["open"],
  win32: [systemProgram("rundll32.exe"), "url.dll,FileProtocolHandler"],
};
/** An opener that has not failed by now is waiting for the browser that it started. */
const OPENER_MS = 1500;

export function register(program: Command): void {
  defineReport(program, "ui", "open the fleet's page in a browser", "mesh ui")
    .option("--no-open", "only print the link")
    .action(async ({ open }: { open: boolean }) => {
      const client = new DaemonClient();
      await upIfNeeded(client);
      const link = await client.call("POST /v1/ui", { sameUser: open });
      report(link, ({ url, expiresAt, idleSec }) => {
        print(url);
        say(
          `The link works once, within ${formatDuration(Date.parse(expiresAt) - Date.now())}. Keep it to yourself: it is a shell on every machine.`,
          `The page is served until ${formatDuration(idleSec * 1000)} after you close it.`,
        );
      });
      if (open && !(await openBrowser(link.url))) say("No browser could be started. Open the link in one yourself.");
    });
}

async function openBrowser(url: string): Promise<boolean> {
  const [program, ...args] = OPENERS[process.platform] ?? ["xdg-open"];
  const opener = spawn(program, [...args, url], { stdio: "ignore", detached: true });
  opener.unref();
  const succeeded = new Promise<boolean>((resolve) =>
    opener.once("error", () => resolve(false)).once("exit", (code) => resolve(code === 0)),
  );
  return (await within(OPENER_MS, succeeded)) ?? true;
}
