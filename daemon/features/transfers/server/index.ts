import type { Paths } from "../../../platform/paths.js";
import type { Router } from "../../../rpc/router.js";
import type { Housekeeping } from "../../../state/housekeeping.js";
import * as api from "../api.js";
import { Receiver } from "./receiver.js";
import { Sender } from "./sender.js";
import { serveEnd } from "./serve.js";
import { Transfers } from "./transfers.js";

interface Dependencies {
  home: string;
  paths: Paths;
  housekeeping: Housekeeping;
}

export function serveTransferEnds(router: Router, { home, paths, housekeeping }: Dependencies): void {
  const transfers = new Transfers(home, paths);
  housekeeping.schedule("partial files", () => transfers.forgetOld());

  router.serve(api.send, (_input, caller, exchange) => {
    const stream = exchange.upgrade();
    serveEnd(stream, caller, "source", (onRequest) => new Sender(stream, caller, transfers).run(onRequest));
  });
  router.serve(api.receive, (_input, caller, exchange) => {
    const stream = exchange.upgrade();
    serveEnd(stream, caller, "dest", (onRequest) => new Receiver(stream, caller, transfers).run(onRequest));
  });
}
