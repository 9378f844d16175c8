/** Making what starts mesh on this machine use the stable path, once that leads to a new build. */
import { existsSync, mkdirSync, symlinkSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { messageOf } from "../../daemon/base/errors.js";
import { runProgram } from "../../daemon/platform/run-program.js";
import { attempt } from "../../daemon/state/notes.js";
import { appFolder, type Program } from "../../daemon/state/stable-path.js";
import type { Service } from "../service/service.js";

const DEADLINE_MS = 30_000;

/** Returns warnings. It throws only for the service, which would otherwise start the old build again. */
export async function followStablePath(home: string, { node, root }: Program, service: Service): Promise<string[]> {
  service.moveToStablePath();
  linkCommand(home);
  // The new build does the rest, since it knows what its entries should say. Release 0.3.0 has no such script.
  const script = join(root, "dist", "cli", "installer", "update-entries.js");
  if (!existsSync(script)) return [];
  const options = { env: { ...process.env, MESH_HOME: home } };
  const result = await runProgram(node, [script], DEADLINE_MS, options).catch((error: unknown) => ({
    code: 1,
    stdout: messageOf(error),
  }));
  const warnings = result?.stdout.split("\n").filter(Boolean) ?? [];
  return result?.code === 0 ? warnings : [...warnings, "The MCP entries were not updated. Run there: mesh mcp install"];
}

/** Gives the user `mesh` in ~/.local/bin, unless one is there or this is not their usual state folder. */
export function linkCommand(home: string): void {
  if (home !== join(homedir(), ".mesh")) return;
  const link = join(homedir(), ".local", "bin", "mesh");
  attempt(() => {
    mkdirSync(dirname(link), { recursive: true });
    symlinkSync(join(appFolder(home), "mesh"), link);
  });
}
