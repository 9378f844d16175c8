/** The log thread's entry point. Patterns and the text view cost too much to run on the daemon's own thread. */
import { parentPort } from "node:worker_threads";
import { MeshError } from "../../base/errors.js";
import { head, tail } from "./lines.js";
import { find, grep } from "./search.js";

const CALLS = { head, tail, find, grep };

export type Calls = typeof CALLS;
export type Answer = { id: number } & ({ value: unknown } | { error: unknown });

parentPort?.on("message", ({ id, name, args }: { id: number; name: keyof Calls; args: unknown[] }) => {
  const answer = (outcome: Answer): void => parentPort?.postMessage(outcome);
  Promise.resolve()
    .then(() => (CALLS[name] as (...values: unknown[]) => unknown)(...args))
    .then(
      (value) => answer({ id, value }),
      (error: unknown) => answer({ id, error: MeshError.from(error).toJSON() }),
    );
});
