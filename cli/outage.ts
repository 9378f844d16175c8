import { MeshError } from "../daemon/base/errors.js";

/** For a command that waits out a lost link: says which end is missing, once, and again if that changes. */
export class Outage {
  #said: string | undefined;

  constructor(
    private readonly machine: string,
    private readonly report: (cause: string) => void,
  ) {}

  /** Call after each failed try. */
  note(error: unknown): void {
    const isHere = MeshError.from(error).is("daemon_not_running");
    const cause = isHere ? "The daemon here is down (run mesh up)" : `Lost contact with ${this.machine}`;
    if (cause !== this.#said) this.report(cause);
    this.#said = cause;
  }

  end(): void {
    this.#said = undefined;
  }
}
