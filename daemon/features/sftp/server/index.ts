import { MeshError } from "../../../base/errors.js";
import type { Paths } from "../../../platform/paths.js";
import type { Router } from "../../../rpc/router.js";
import * as api from "../api.js";
import { Context } from "./context.js";
import { Handles } from "./handles.js";
import { PathPolicy } from "./path-policy.js";
import { Session } from "./session.js";

/** For one caller. */
const MAX_SESSIONS = 64;

interface Dependencies {
  paths: Paths;
  launcher: { login: { user: string } };
}

export function serveSftp(router: Router, { paths, launcher }: Dependencies): void {
  const { user } = launcher.login;
  const heldByOwner = new Map<string, { sessions: number; handles: number }>();

  router.serve(api.session, async (_input, caller, exchange) => {
    const held = heldByOwner.get(caller.owner) ?? { sessions: 0, handles: 0 };
    if (held.sessions >= MAX_SESSIONS)
      throw new MeshError("cap_reached", `${caller.name} already has ${MAX_SESSIONS} SFTP sessions on that machine.`);
    const context = new Context(caller, new PathPolicy(paths, caller, user), new Handles(held));
    const session = new Session(exchange.upgrade(), context, user);
    caller.begin({});
    heldByOwner.set(caller.owner, held);
    held.sessions++;
    try {
      await session.run();
    } finally {
      if (--held.sessions === 0) heldByOwner.delete(caller.owner);
    }
  });
}
