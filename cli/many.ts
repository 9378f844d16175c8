/** What commands on several machines share: the summary, and the exit code. */
import { plural } from "../daemon/base/text.js";
import type { MachineResult } from "../daemon/client/many.js";
import { say } from "./output.js";

export type Succeeded<Reply> = { machine: string } & Reply;

export function answered<Reply>(results: MachineResult<Reply>[]): Succeeded<Reply>[] {
  return results.filter((result): result is Succeeded<Reply> & { error?: undefined } => !result.error);
}

/**
 * Names each machine that failed, then counts them, and makes the exit code 1 if any did. `problemOf` says what is wrong
 * with a machine's reply, if anything is.
 */
export function summarize<Reply>(
  results: MachineResult<Reply>[],
  problemOf: (reply: Reply) => string | undefined = () => undefined,
): void {
  const failed = results.flatMap((result) => {
    const problem = result.error ? result.error.message : problemOf(result);
    return problem === undefined ? [] : { machine: result.machine, problem };
  });
  const tally = `Succeeded on ${results.length - failed.length} of ${plural(results.length, "machine")}`;
  say(
    ...failed.map(({ machine, problem }) => `mesh: ${machine}: ${problem}`),
    ...new Set(results.map(({ error }) => error?.suggestion)),
    failed.length === 0 ? `${tally}.` : `${tally}; failed on ${failed.map(({ machine }) => machine).join(", ")}.`,
  );
  if (failed.length > 0) process.exitCode = 1;
}
