import type { Directory } from "../../../fleet/directory/directory.js";
import type { Router } from "../../../rpc/router.js";
import * as api from "../api.js";
import { RelayHost, type RelayDependencies } from "./relay-host.js";

export function serveRelay(
  router: Router,
  deps: RelayDependencies & { directory: Pick<Directory, "resolve"> },
): Pick<RelayHost, "start" | "stop" | "warning"> {
  const { directory } = deps;
  const relay = new RelayHost(deps);
  router.serve(api.status, () => relay.status());
  router.serve(api.enable, (request) => relay.enable(request));
  router.serve(api.disable, ({ machine = "local" }) => relay.disable(directory.resolve(machine)));
  router.serve(api.use, ({ machine }) => relay.use(directory.resolve(machine)));
  return relay;
}
