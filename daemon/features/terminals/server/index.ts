import { errnoOf, messageOf } from "../../../base/errors.js";
import type { Log } from "../../../base/log.js";
import type { Launcher } from "../../../platform/launcher.js";
import type { Named, OwnerAccess } from "../../../rpc/caller.js";
import type { Router, Stoppable } from "../../../rpc/router.js";
import type { Housekeeping } from "../../../state/housekeeping.js";
import { readPage } from "../../../state/output-log/page.js";
import * as api from "../api.js";
import type { TerminalRecorder } from "../transcripts.js";
import { SupervisorFrame } from "./folder.js";
import { openerOf } from "./names.js";
import { Terminals } from "./terminals.js";
import { writeTo } from "./write.js";

const CLOSE_RETRY_MS = 1000;

interface Dependencies {
  home: string;
  self: Named;
  launcher: Launcher;
  access: OwnerAccess;
  housekeeping: Housekeeping;
  log: Log;
}

export function serveTerminals(router: Router, deps: Dependencies): Stoppable & { transcripts: TerminalRecorder } {
  const { home, self, launcher, housekeeping } = deps;
  const terminals = new Terminals(home, launcher, self);
  const { transcripts } = terminals;
  housekeeping.schedule("terminals", () => terminals.forgetOld());

  router.serve(api.open, openerOf(terminals, self));
  router.serve(api.list, (_input, caller) => ({ sessions: terminals.list(caller) }));
  router.serve(api.read, ({ terminal, ...query }, caller) =>
    terminals.find(terminal, caller).ask(SupervisorFrame.read, query, caller.signal),
  );
  router.serve(api.write, ({ terminal, ...input }, caller) =>
    writeTo(() => terminals.find(terminal, caller), input, caller.signal),
  );
  router.serve(api.transcript, async ({ terminal, ...query }, caller) => {
    const log = transcripts.find(terminal);
    return { ...(await readPage(log, query, caller.signal)), cols: log.cols };
  });
  router.serve(api.resize, ({ terminal, ...size }, caller) =>
    terminals.find(terminal, caller).ask(SupervisorFrame.resize, size, caller.signal),
  );
  router.serve(api.attach, ({ terminal }, caller, exchange) =>
    terminals.find(terminal, caller).attach(exchange, caller),
  );
  router.serve(api.close, async ({ terminal }, caller) => {
    await terminals.close(terminal, caller);
    return { ok: true };
  });

  return { ...closeWhenRevoked(terminals, deps), transcripts };
}

/** Repeats until it finds none to close. Listing and closing both need descriptors, which a peer can use up. */
function closeWhenRevoked(terminals: Terminals, { access, log }: Dependencies): Stoppable {
  let retry: NodeJS.Timeout | undefined;

  async function closeRevoked(isRetry: boolean): Promise<void> {
    try {
      if ((await terminals.closeUnless((owner) => access.mayCall(owner, api.open))) === 0) return;
    } catch (error) {
      // A terminal whose folder is gone closes by itself.
      if (errnoOf(error) === "ENOENT") return;
      if (!isRetry) log.warn(`closing terminals failed, and will be retried: ${messageOf(error)}`);
    }
    clearTimeout(retry);
    retry = setTimeout(() => void closeRevoked(true), CLOSE_RETRY_MS).unref();
  }

  access.watch(() => void closeRevoked(false));
  return { stop: () => clearTimeout(retry) };
}
