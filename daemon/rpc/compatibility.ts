/** When two releases cannot do something together, says which machine to upgrade. */
import { MeshError } from "../base/errors.js";
import { VERSION } from "../base/version.js";
import { PROTOCOL, type Hello } from "../fleet/presence/api.js";
import { MACHINE_ROUTES, methodsAt } from "../operations.js";

export function checkProtocol(theirs: Hello["protocol"], them: string, us: string): void {
  const older = theirs.newest < PROTOCOL.oldest ? them : theirs.oldest > PROTOCOL.newest ? us : undefined;
  if (!older) return;
  throw new MeshError("version_mismatch", `The mesh on ${older} is too old to talk to the other machine's.`, {
    suggestion: `Upgrade mesh on ${older}.`,
  });
}

/**
 * Rewords a machine's refusal of a request that is newer than its release. It goes by the refusal's wording, which is
 * all that the first release gives, so that wording must stay.
 */
export function blameRelease(error: MeshError, machine: string, version: string | undefined): MeshError {
  const theirs = `mesh${version ? ` ${version}` : ""}`;
  const [, method, path] = (error.is("not_found") && /^There is no route (\S+) (\S+)\.$/.exec(error.message)) || [];
  if (method && path && methodsAt(path, Object.keys(MACHINE_ROUTES)).includes(method)) {
    return new MeshError("version_mismatch", `${machine} runs ${theirs}, which does not have ${method} ${path}.`, {
      suggestion: `Upgrade mesh on ${machine}.`,
    });
  }
  const isUnknownField = error.is("invalid_argument") && /Unrecognized key|This route takes no /.test(error.message);
  if (!isUnknownField || !version || version.localeCompare(VERSION, "en", { numeric: true }) >= 0) return error;
  return new MeshError("invalid_argument", error.message, {
    suggestion: `If that is spelt correctly, upgrade mesh on ${machine}: it runs ${theirs}, and this machine ${VERSION}.`,
  });
}
