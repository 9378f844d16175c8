import { MeshError } from "../../../base/errors.js";
import type { Launcher } from "../../../platform/launcher.js";
import type { OwnerAccess } from "../../../rpc/caller.js";
import type { Operation } from "../../../rpc/operation.js";
import type { Router, Stoppable } from "../../../rpc/router.js";
import type { TerminalRecorder } from "../../terminals/transcripts.js";
import * as api from "../api.js";
import { Session } from "./session.js";

/** Each holds one of the system's terminals, and a thread of the daemon. */
export const MAX_SSH_TERMINALS = 256;

export function serveSshSessions(
  router: Router,
  { launcher, access, transcripts }: { launcher: Launcher; access: OwnerAccess; transcripts: TerminalRecorder },
): Stoppable {
  const sessions = new Map<Session, { owner: string; operation: Operation }>();

  for (const operation of [api.command, api.terminal]) {
    router.serve(operation, (_input, caller, exchange) => {
      const hasTerminal = operation === api.terminal;
      if (hasTerminal) requireRoomForTerminal();
      const session = new Session(exchange.upgrade(), caller, launcher, hasTerminal, transcripts);
      sessions.set(session, { owner: caller.owner, operation });
      void session.done.then(() => sessions.delete(session));
    });
  }

  function requireRoomForTerminal(): void {
    const open = [...sessions.values()].filter(({ operation }) => operation === api.terminal);
    if (open.length < MAX_SSH_TERMINALS) return;
    throw new MeshError("cap_reached", `${MAX_SSH_TERMINALS} SSH terminals are already open on that machine.`);
  }

  // A program may outlive its caller's connection, but not its caller's right to run it.
  access.watch(() => {
    for (const [session, { owner, operation }] of sessions) if (!access.mayCall(owner, operation)) session.kill();
  });

  return { stop: () => Promise.allSettled([...sessions.keys()].map((session) => session.settled())) };
}
