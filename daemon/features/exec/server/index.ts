import type { Launcher } from "../../../platform/launcher.js";
import type { Router, Stoppable } from "../../../rpc/router.js";
import type { Housekeeping } from "../../../state/housekeeping.js";
import { readPage } from "../../../state/output-log/page.js";
import * as api from "../api.js";
import { SavedOutputs } from "./saved-outputs.js";
import { ExecSession } from "./session.js";

interface Dependencies {
  home: string;
  launcher: Launcher;
  housekeeping: Housekeeping;
}

export function serveExec(router: Router, { home, launcher, housekeeping }: Dependencies): Stoppable {
  /** Process groups that are being ended, which a stopping daemon waits for. */
  const endings = new Set<Promise<void>>();
  const saved = new SavedOutputs(home);
  housekeeping.schedule("outputs", () => saved.forgetOld());

  router.serve(api.stream, (_input, caller, exchange) =>
    new ExecSession(exchange.upgrade(), caller, launcher, endings, saved).serve(),
  );
  router.serve(api.readOutput, async ({ output: outputId, ...query }, caller) => ({
    outputId,
    ...(await readPage(saved.find(outputId, caller.owner), query, caller.signal)),
  }));
  return { stop: () => Promise.allSettled(endings) };
}
