import { messageOf } from "../../../base/errors.js";
import type { AgentDependencies } from "./folder.js";
import { Helpers } from "./helpers.js";
import { Opener } from "./opener.js";
import { Policy } from "./policy.js";
import { Processes } from "./processes.js";
import { Rates } from "./rates.js";
import { Store } from "./store.js";
import { Capabilities } from "./capabilities.js";

export interface Parts {
  rates: Rates;
  policy: Policy;
  store: Store;
  processes: Processes;
  helpers: Helpers;
  opener: Opener;
  capabilities: Capabilities;
}

export async function assemble(deps: AgentDependencies): Promise<Parts> {
  const policy = new Policy(deps);
  const store = new Store(deps.home);
  const processes = new Processes(deps);
  const helpers = new Helpers(store, policy);
  // Before anything is resumed, or two providers could share one session.
  await processes.endLeftovers().catch((error) => deps.log.error(`helpers: ${messageOf(error)}`));
  const opener = new Opener(store, helpers, policy, processes);
  const capabilities = new Capabilities(deps.home, policy, processes);
  return { rates: new Rates(), policy, store, processes, helpers, opener, capabilities };
}
