/** A caller's pattern. It can hold its thread until the time limit, so never use one on the daemon's own. */
import { createContext, Script } from "node:vm";
import { errnoOf, MeshError, orUndefined } from "./errors.js";

const IGNORE_CASE = "(?i)";
const RUN = new Script("run()");

/** Matches as literal text, or else as a regular expression. */
export class TextPattern {
  readonly #expression: RegExp | undefined;
  readonly #context = createContext();

  constructor(
    private readonly pattern: string,
    private readonly limitMs: number,
  ) {
    this.#expression = orUndefined(() =>
      pattern.startsWith(IGNORE_CASE) ? new RegExp(pattern.slice(IGNORE_CASE.length), "im") : new RegExp(pattern, "m"),
    );
  }

  /** Where it matches in each text, or -1. */
  search(texts: string[]): number[] {
    this.#context.run = (): number[] =>
      texts.map((text) => {
        const at = text.indexOf(this.pattern);
        return at >= 0 || !this.#expression ? at : text.search(this.#expression);
      });
    try {
      return RUN.runInContext(this.#context, { timeout: this.limitMs }) as number[];
    } catch (error) {
      if (errnoOf(error) !== "ERR_SCRIPT_EXECUTION_TIMEOUT" && !(error instanceof RangeError)) throw error;
      throw new MeshError("invalid_argument", "The pattern takes too long to try.", {
        suggestion: "Use a simpler one, with no repeat inside a repeat and no leading .*",
      });
    }
  }
}
