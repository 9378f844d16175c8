import { statSync } from "node:fs";
import { ignore } from "../../../base/async.js";
import type { Launcher } from "../../../platform/launcher.js";
import type { Paths } from "../../../platform/paths.js";
import type { Router } from "../../../rpc/router.js";
import { subfolder } from "../../../state/folder.js";
import type { Housekeeping } from "../../../state/housekeeping.js";
import * as api from "../api.js";
import { closeWith, DirectStreams, type DirectDependencies } from "./direct.js";
import { Partials } from "./receiver/partials.js";
import { Receiver } from "./receiver/receiver.js";
import { Sender } from "./sender/sender.js";
import { serveEnd } from "./serve.js";
import { serveWatch } from "./sync/watching.js";
import { Threads } from "./threads.js";
import { Writers } from "./receiver/writers.js";

interface Dependencies extends DirectDependencies {
  home: string;
  paths: Paths;
  launcher: Pick<Launcher, "login">;
  housekeeping: Housekeeping;
}

export function serveTransferEnds(router: Router, deps: Dependencies): void {
  const { home, paths, launcher, housekeeping } = deps;
  const { dev, ino } = statSync(home, { bigint: true });
  const partialsFolder = subfolder(home, "partials");
  const transfers = {
    paths,
    partialsFolder,
    userHome: launcher.login.home,
    state: { dev, ino },
    threads: new Threads(),
    writers: new Writers(),
  };

  // In the background and one at a time, since a partial file may be on a mount that never answers.
  let cleanup: Promise<void> | undefined;
  housekeeping.schedule("partial files", () => {
    cleanup ??= new Partials(partialsFolder)
      .forgetOld()
      .catch(ignore)
      .finally(() => {
        cleanup = undefined;
      });
  });

  const directStreams = new DirectStreams(deps);
  directStreams.serve(router);

  router.serve(api.send, ({ ticket }, caller, exchange) => {
    const direct = ticket === undefined ? undefined : directStreams.take(caller, ticket, "source");
    const stream = exchange.upgrade();
    if (direct) closeWith(stream, direct, "source");
    const sender = new Sender(stream, direct ?? stream, caller, transfers);
    serveEnd(stream, caller, "source", (onRequest) => sender.run(onRequest), direct);
  });
  router.serve(api.watchSource, (_input, caller, exchange) => {
    const stream = exchange.upgrade();
    serveEnd(stream, caller, "source", (onRequest) => serveWatch(stream, caller, transfers, onRequest));
  });
  router.serve(api.receive, ({ ticket }, caller, exchange) => {
    const direct = ticket === undefined ? undefined : directStreams.take(caller, ticket, "dest");
    const stream = exchange.upgrade();
    if (direct) closeWith(stream, direct, "dest");
    serveEnd(stream, caller, "dest", (onRequest) => new Receiver(stream, caller, transfers).run(onRequest, direct));
  });
}
