/**
 * What a machine that sends a build and the installer say to each other. The installer travels with each build, so both
 * are always of one version. The archive holds request.json, package/ and perhaps node_modules/ and node.
 */
import { createHash } from "node:crypto";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";

/** Relative to the state folder. */
export const PROGRESS_FILE = "app/upgrade.json";

export const Progress = z.object({
  id: z.string(),
  step: z.enum(["stopping", "trying", "completing", "upgraded", "failed"]),
  cause: z.string().optional(),
  warnings: z.array(z.string()).optional(),
});
export type Progress = z.infer<typeof Progress>;

export interface UpgradeTask {
  kind: "upgrade";
  id: string;
  trialMs: number;
  steadyMs: number;
}

export interface AddTask {
  kind: "add";
  code: string;
  /** The ids in the inviter's roster. A machine that was removed may not know that itself. */
  fleet: string[];
  name?: string;
  /** The inviter's MESH_RELAY. */
  relay: string;
  hasService: boolean;
}

export interface InstallRequest {
  version: string;
  /** Of package/, by `checksumOf`. */
  checksum: string;
  /** The name of the folder for the dependencies, which builds share. */
  libraries: string;
  /** For npm, if that folder is missing and the archive has no node_modules/. */
  dependencies: Dependencies;
  task: UpgradeTask | AddTask;
}

export interface Dependencies {
  dependencies: Record<string, string>;
  optionalDependencies: Record<string, string>;
}

export const InstallReply = z.discriminatedUnion("status", [
  z.object({ status: z.literal("restarting") }),
  z.object({ status: z.literal("unchanged") }),
  z.object({
    status: z.literal("added"),
    machineId: z.string(),
    wasInFleet: z.boolean(),
    service: z.boolean(),
    warnings: z.array(z.string()),
  }),
  z.object({ status: z.literal("failed"), error: z.unknown() }),
]);
export type InstallReply = z.infer<typeof InstallReply>;

/** Starts each line that is meant for the sender, among whatever the target's start-up files print. */
export const LINE_MARK = "mesh-install:";

/** Of the names and contents of a build's own files. */
export function checksumOf(root: string): string {
  const hash = createHash("sha256");
  const add = (name: string): void => {
    const path = join(root, name);
    if (!statSync(path).isDirectory()) {
      const content = readFileSync(path);
      hash.update(`${name}\0${content.length}\0`).update(content);
    } else if (name !== "/node_modules") {
      for (const child of readdirSync(path).sort()) add(`${name}/${child}`);
    }
  };
  add("");
  return hash.digest("hex");
}
