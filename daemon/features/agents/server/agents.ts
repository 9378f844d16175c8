import { readdirSync } from "node:fs";
import { join } from "node:path";
import { MeshError, messageOf } from "../../../base/errors.js";
import type { Caller } from "../../../rpc/caller.js";
import { AgentFolder, type AgentDependencies } from "./folder.js";
import type { Parts } from "./parts.js";
import type { CallKind } from "./rates.js";

/** Loads the helper agents' code at its first use, so that a daemon without helpers does not pay for it. */
export class Agents {
  #parts: Promise<Parts> | undefined;
  #isStopping = false;

  constructor(private readonly deps: AgentDependencies) {
    // Loading is what ends the providers that a killed daemon left.
    if (this.#holdsAny(AgentFolder.processes)) this.#inBackground(this.load());
  }

  load(): Promise<Parts> {
    this.#parts ??= import("./parts.js").then(({ assemble }) => assemble(this.deps));
    return this.#parts;
  }

  /** Counts a call against its caller's allowance. */
  async admit(caller: Caller, kind: CallKind = "others"): Promise<Parts> {
    const parts = await this.load();
    if (this.#isStopping) throw new MeshError("daemon_stopping", "The mesh daemon there is stopping.");
    caller.signal.throwIfAborted();
    parts.rates.take(caller.owner, kind);
    return parts;
  }

  closeUnless(mayUse: (owner: string) => boolean): void {
    const why = "Its owner lost the right to use helpers on this machine.";
    this.#inBackground(this.#parts?.then(({ helpers }) => helpers.closeUnless(({ owner }) => mayUse(owner), why)));
  }

  forgetOld(): void {
    if (!this.#holdsAny(AgentFolder.helpers)) return;
    this.#inBackground(this.load().then(({ store }) => store.forgetOld()));
  }

  /** Resolves when no provider is left. */
  async stop(): Promise<void> {
    this.#isStopping = true;
    const parts = await this.#parts?.catch(() => undefined);
    await Promise.all([parts?.helpers.interruptAll(), parts?.processes.endAll()]);
  }

  #holdsAny(name: string): boolean {
    try {
      return readdirSync(join(this.deps.home, name)).length > 0;
    } catch {
      return false;
    }
  }

  #inBackground(work: Promise<unknown> | undefined): void {
    work?.catch((error) => this.deps.log.error(`helpers: ${messageOf(error)}`));
  }
}
