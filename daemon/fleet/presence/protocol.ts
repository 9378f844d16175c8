import { MeshError } from "../../base/errors.js";
import { PROTOCOL, type Hello } from "./api.js";

/** Throws when two daemons have no protocol version in common, naming the one to upgrade. */
export function checkProtocol(theirs: Hello["protocol"], them: string, us: string): void {
  const older = theirs.newest < PROTOCOL.oldest ? them : theirs.oldest > PROTOCOL.newest ? us : undefined;
  if (!older) return;
  throw new MeshError("version_mismatch", `The mesh on ${older} is too old to talk to the other machine's.`, {
    suggestion: `Upgrade mesh on ${older}.`,
  });
}
