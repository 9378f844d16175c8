import { messageOf } from "../../../base/errors.js";
import type { Surroundings } from "./folder.js";
import { Helpers } from "./helpers.js";
import { Opener } from "./opener.js";
import { Policy } from "./policy.js";
import { Processes } from "./processes.js";
import { Rates } from "./rates.js";
import { Store } from "./store.js";
import { Survey } from "./survey.js";

export interface Parts {
  rates: Rates;
  policy: Policy;
  store: Store;
  processes: Processes;
  helpers: Helpers;
  opener: Opener;
  survey: Survey;
}

export async function assemble(surroundings: Surroundings): Promise<Parts> {
  const policy = new Policy(surroundings);
  const store = new Store(surroundings.home);
  const processes = new Processes(surroundings);
  const helpers = new Helpers(store, policy);
  // Before anything is resumed, or two providers could share one session.
  await processes.endLeftovers().catch((error) => surroundings.log.error(`helpers: ${messageOf(error)}`));
  const opener = new Opener(store, helpers, policy, processes);
  const survey = new Survey(surroundings.home, policy, processes);
  return { rates: new Rates(), policy, store, processes, helpers, opener, survey };
}
