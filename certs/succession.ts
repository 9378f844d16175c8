/** A machine that takes a new key signs it with the old one, so that it can have its name back when it joins again. */
import { z } from "zod";
import { isSignedBy, type Identity, type MachineId } from "./identity.js";

export const FormerKey = z.object({ id: z.string().regex(/^[0-9a-f]{64}$/), signature: z.base64url().length(86) });
export type FormerKey = z.infer<typeof FormerKey>;

export function proveSuccession(former: Identity, next: MachineId): FormerKey {
  return { id: former.id, signature: former.sign(signedBytes(next)).toString("base64url") };
}

export function isSuccessor(next: MachineId, former: FormerKey): boolean {
  return isSignedBy(former.id, signedBytes(next), Buffer.from(former.signature, "base64url"));
}

function signedBytes(next: MachineId): Buffer {
  return Buffer.from(`mesh key succession 1\0${next}`);
}
