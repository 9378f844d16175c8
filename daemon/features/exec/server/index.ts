import type { Launcher } from "../../../platform/launcher.js";
import type { Router, Stoppable } from "../../../rpc/router.js";
import * as api from "../api.js";
import { ExecSession } from "./session.js";

export function serveExec(router: Router, { launcher }: { launcher: Launcher }): Stoppable {
  /** Process groups that are being ended, which a stopping daemon waits for. */
  const endings = new Set<Promise<void>>();
  router.serve(api.stream, (_input, caller, exchange) =>
    new ExecSession(exchange.upgrade(), caller, launcher, endings).serve(),
  );
  return { stop: () => Promise.allSettled(endings) };
}
