/** For `mesh doctor`: whether the login service and the MCP entries could still start mesh. */
import { spawnSync } from "node:child_process";
import { existsSync } from "node:fs";
import { isAbsolute } from "node:path";
import { cliScript, currentRoot, stableProgram } from "../daemon/control.js";
import type { Check } from "../daemon/features/doctor/api.js";
import { Service } from "./service/service.js";

const RUN_DEADLINE_MS = 10_000;

/** Returns only problems. */
export async function checkStablePath(home: string): Promise<Check[]> {
  const { node, root } = stableProgram(home);
  const checks: Check[] = [];
  const usesStablePath = new Service(home).usesStablePath();
  if (usesStablePath === false) {
    const detail = "The service names one copy of Node and of mesh, and will not start once either has moved.";
    checks.push({ name: "service", status: "warn", detail, cure: "Run: mesh service install" });
  }
  if (usesStablePath || currentRoot(home) !== undefined) {
    const { status } = spawnSync(node, [cliScript(root), "--version"], { timeout: RUN_DEADLINE_MS, windowsHide: true });
    const gone = existsSync(cliScript(root)) ? "Node" : "mesh";
    const detail = `The service, the MCP entries and the ssh config cannot start: the ${gone} that they use is gone.`;
    const cure = currentRoot(home) === undefined ? "Run: mesh service install" : "Run: mesh restart";
    if (status !== 0) checks.push({ name: "program", status: "fail", detail, cure });
  }
  const { registeredBridges } = await import("../mcp-bridge/registration/registrar.js");
  for (const { name, words } of registeredBridges(home)) {
    const gone = words.slice(0, 2).find((word) => isAbsolute(word) && !existsSync(word));
    const detail = `${name} is told to run ${gone}, which is gone.`;
    if (gone) checks.push({ name: "mcp", status: "fail", detail, cure: "Run: mesh mcp install" });
  }
  return checks;
}
