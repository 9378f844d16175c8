import type { KeyedMutex } from "../../base/keyed-mutex.js";
import type { Router } from "../../rpc/router.js";
import * as api from "./api.js";
import { Issuer, type IssuerDependencies } from "./issuer.js";
import { Redeemer, type RedeemerDependencies } from "./redeemer.js";

type Dependencies = IssuerDependencies & RedeemerDependencies & { membership: KeyedMutex };

export function servePairing(router: Router, deps: Dependencies): void {
  const issuer = new Issuer(deps);
  const redeemer = new Redeemer(deps);
  const { membership } = deps;

  router.serve(api.invite, (request) => issuer.invite(request));
  router.serve(api.issueCode, (request) => issuer.connectionCode(request));
  router.serve(api.listCodes, () => ({ codes: issuer.list() }));
  router.serve(api.cancelCodes, ({ code }) => ({ cancelled: issuer.cancel(code) }));
  router.serve(api.join, ({ code }) => membership.run("self", () => redeemer.join(code)));
  router.serve(api.trust, ({ code }) => membership.run("self", () => redeemer.trust(code)));

  router.serve(api.redeemInvite, (redemption, caller) => issuer.admit(caller, redemption));
  router.serve(api.redeemCode, (redemption, caller) => issuer.grant(caller, redemption));
  router.serve(api.release, (_input, caller) => {
    // The entry comes first, since the release cuts this very request.
    caller.conclude("ok");
    issuer.release(caller.id);
    return { ok: true };
  });
}
