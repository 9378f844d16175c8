import { KeyedMutex } from "../../../base/keyed-mutex.js";
import type { Router, Stoppable } from "../../../rpc/router.js";
import * as api from "../api.js";
import type { PageDependencies, PageServer } from "./page-server.js";

export function serveUi(router: Router, deps: PageDependencies): Stoppable {
  const starts = new KeyedMutex();
  let server: PageServer | undefined;

  router.serve(api.open, ({ sameUser = false }) =>
    starts.run("page", async () => {
      if (!server?.isListening) server = await (await import("./page-server.js")).PageServer.start(deps);
      return server.issueLink(sameUser);
    }),
  );
  return { stop: () => server?.stop() };
}
