import { spawn } from "node:child_process";
import { messageOf } from "../base/errors.js";
import { TIMEOUTS } from "../base/timeouts.js";
import { findProgram } from "./find-program.js";
import type { Env } from "./launch.js";

export interface Card {
  index: number;
  model: string;
  memoryTotalMiB: number | null;
  memoryUsedMiB: number | null;
  utilizationPercent: number | null;
}

/** `none` means that there is no card; `failed`, that we cannot tell. */
export type Probe = { status: "ok" | "none"; cards: Card[] } | { status: "failed"; cards: []; problem: string };

const ARGS = ["--query-gpu=index,name,memory.total,memory.used,utilization.gpu", "--format=csv,noheader,nounits"];
const MAX_OUTPUT_CHARS = 64 * 1024;

export async function probeNvidia(env: Env): Promise<Probe> {
  // Looking first spares most machines a fork for every question about their status.
  const found = await findProgram("nvidia-smi", env).catch(messageOf);
  if (typeof found === "string") return failed(`nvidia-smi could not be looked for: ${found.slice(0, 300)}`);
  if (!found) return { status: "none", cards: [] };
  return new Promise((resolve) => {
    const child = spawn(found.program, [...found.args, ...ARGS], {
      env,
      stdio: ["ignore", "pipe", "pipe"],
      windowsHide: true,
    });
    // A wedged driver leaves it unkillable, so the answer does not wait for its end.
    const deadline = setTimeout(() => {
      child.kill("SIGKILL");
      resolve(failed(`nvidia-smi did not answer within ${TIMEOUTS.nvidiaSmi / 1000} s`));
    }, TIMEOUTS.nvidiaSmi);
    const output = { stdout: "", stderr: "" };
    for (const name of ["stdout", "stderr"] as const) {
      child[name]
        .setEncoding("utf8")
        .on("data", (text: string) => (output[name] = (output[name] + text).slice(0, MAX_OUTPUT_CHARS)));
    }
    child.on("error", (error) => resolve(failed(messageOf(error))));
    child.on("close", (code) => {
      clearTimeout(deadline);
      resolve(parseNvidia(code, output.stdout, output.stderr));
    });
  });
}

export function parseNvidia(exitCode: number | null, stdout: string, stderr: string): Probe {
  const said = `${stdout}\n${stderr}`.trim();
  if (/^No devices were found/m.test(said)) return { status: "none", cards: [] };
  // A card that cannot tell a figure gives [N/A] or [Not Supported].
  const figure = (text = ""): number | null => (Number.isFinite(parseFloat(text)) ? parseFloat(text) : null);
  const cards = [...stdout.matchAll(/^(\d{1,9}), *(.+), *([^,\n]+), *([^,\n]+), *([^,\n]+)$/gm)].map(
    ([, index, model = "", total, used, busy]) => ({
      index: Number(index),
      model: model.slice(0, 200),
      memoryTotalMiB: figure(total),
      memoryUsedMiB: figure(used),
      utilizationPercent: figure(busy),
    }),
  );
  if (exitCode === 0 && (cards.length > 0 || said === ""))
    return { status: cards.length > 0 ? "ok" : "none", cards: cards.slice(0, 64) };
  return failed(`nvidia-smi said: ${said.split("\n", 1).join().slice(0, 300) || `nothing, and exited ${exitCode}`}`);
}

function failed(problem: string): Probe {
  return { status: "failed", cards: [], problem };
}
