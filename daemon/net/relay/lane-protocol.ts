/**
 * How a lane passes through a relay. Each end asks `/relay` to upgrade to `mesh-lane`, and is given a challenge in a
 * header. It answers with a ticket, and is sent one byte once the other end has come too. From then on the relay only
 * copies bytes, which are TLS between the two ends.
 *
 * A ticket is: the sender's key (32), the other end's key (32), the token that they agreed (16), a signature (64).
 */
import { isSignedBy, type Identity, type MachineId } from "../../../certs/identity.js";

export const LANE_PROTOCOL = "mesh-lane";
export const CHALLENGE_HEADER = "mesh-challenge";
const CLAIM_BYTES = 32 + 32 + 16;
export const TICKET_BYTES = CLAIM_BYTES + 64;

export interface Ticket {
  from: MachineId;
  to: MachineId;
  token: string;
}

export function writeTicket(self: Identity, to: MachineId, token: string, challenge: string): Buffer {
  const claim = Buffer.from(self.id + to + token, "hex");
  return Buffer.concat([claim, self.sign(signedPart(claim, challenge))]);
}

/** Undefined unless it is signed, for this challenge, by the key that it names. */
export function readTicket(bytes: Buffer, challenge: string): Ticket | undefined {
  const claim = bytes.subarray(0, CLAIM_BYTES);
  const ticket = {
    from: claim.toString("hex", 0, 32),
    to: claim.toString("hex", 32, 64),
    token: claim.toString("hex", 64),
  };
  return isSignedBy(ticket.from, signedPart(claim, challenge), bytes.subarray(CLAIM_BYTES)) ? ticket : undefined;
}

/** The label keeps a relay from having a machine sign something that means anything elsewhere. */
function signedPart(claim: Buffer, challenge: string): Buffer {
  return Buffer.concat([Buffer.from("mesh relay lane v1\0"), claim, Buffer.from(challenge)]);
}
