import { messageOf } from "../base/errors.js";
import { TIMEOUTS } from "../base/timeouts.js";
import { findProgram } from "./find-program.js";
import type { Env } from "./launch.js";
import { runProgram } from "./run-program.js";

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

/** A damaged infoROM, and a card that has fallen off the bus. The other cards are still listed, and still work. */
const PARTIAL_EXIT_CODES = [14, 15];

export async function probeNvidia(env: Env): Promise<Probe> {
  // Searching the PATH first saves a fork for each status request on machines without the program.
  const found = await findProgram("nvidia-smi", env).catch(messageOf);
  if (typeof found === "string") return failed(`nvidia-smi could not be looked for: ${found.slice(0, 300)}`);
  if (!found) return { status: "none", cards: [] };
  return runProgram(found.program, [...found.args, ...ARGS], TIMEOUTS.nvidiaSmi, { env }).then(
    (result) =>
      result
        ? parseNvidia(result.code, result.stdout, result.stderr)
        : failed(`nvidia-smi did not answer within ${TIMEOUTS.nvidiaSmi / 1000} s`),
    (error: unknown) => failed(messageOf(error)),
  );
}

export function parseNvidia(exitCode: number | null, stdout: string, stderr: string): Probe {
  const output = `${stdout}\n${stderr}`.trim();
  if (/^No devices were found/m.test(output)) return { status: "none", cards: [] };
  // A card that cannot tell a figure gives [N/A] or [Not Supported].
  const figure = (text = ""): number | null => (Number.isFinite(parseFloat(text)) ? parseFloat(text) : null);
  // A lost card has an error in brackets for its name.
  const cards = [...stdout.matchAll(/^(\d{1,9}), *([^[ ].*), *([^,\n]+), *([^,\n]+), *([^,\n]+)$/gm)].map(
    ([, index, model = "", total, used, busy]) => ({
      index: Number(index),
      model: model.slice(0, 200),
      memoryTotalMiB: figure(total),
      memoryUsedMiB: figure(used),
      utilizationPercent: figure(busy),
    }),
  );
  if (cards.length > 0 && (exitCode === 0 || PARTIAL_EXIT_CODES.includes(exitCode ?? 1)))
    return { status: "ok", cards: cards.slice(0, 64) };
  if (exitCode === 0 && output === "") return { status: "none", cards: [] };
  return failed(`nvidia-smi said: ${output.split("\n", 1).join().slice(0, 300) || `nothing, and exited ${exitCode}`}`);
}

function failed(problem: string): Probe {
  return { status: "failed", cards: [], problem };
}
