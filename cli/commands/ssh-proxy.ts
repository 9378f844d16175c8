import type { Command } from "commander";
import { MeshError } from "../../daemon/base/errors.js";
import { define } from "../arguments.js";

export function register(program: Command): void {
  define(
    program,
    "ssh-proxy <machine>",
    "serve SSH on stdin and stdout, as ssh's ProxyCommand; mesh ssh-config sets it up",
    "mesh ssh-proxy atlas",
  )
    .option("--home <folder>", "the state folder, in place of MESH_HOME")
    .option("--user-config <file>", "an ssh config in which a block for this machine may name a user")
    .action(async (destination: string, { home, userConfig }: { home?: string; userConfig?: string }) => {
      if (process.stdin.isTTY) {
        throw new MeshError("invalid_argument", "mesh ssh-proxy is for ssh to run, as its ProxyCommand.", {
          suggestion: `For a shell, run: mesh ssh ${destination}`,
        });
      }
      if (home !== undefined) process.env.MESH_HOME = home;
      const { runProxy } = await import("../../ssh-bridge/proxy.js");
      await runProxy(destination, userConfig);
    });
}
