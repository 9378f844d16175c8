/** What a stored code says of its use. */
import type { Named } from "../../rpc/caller.js";
import type { IssuedCode } from "../../state/trust-file.js";
import { CLOCK_SLACK_MS } from "../membership/grants.js";
import type { CodeSummary } from "./api.js";

export function statusOf(code: IssuedCode): CodeSummary["status"] {
  if (code.usedBy) return "used";
  if (code.cancelled) return "cancelled";
  const now = Date.now();
  return now >= code.expiresAt || now < code.createdAt - CLOCK_SLACK_MS ? "expired" : "unused";
}

export function idOf(code: IssuedCode): string {
  return code.hash.slice(0, 8);
}

export function summarise(code: IssuedCode): CodeSummary {
  return {
    id: idOf(code),
    kind: code.grants.kind,
    status: statusOf(code),
    createdAt: new Date(code.createdAt).toISOString(),
    expiresAt: new Date(code.expiresAt).toISOString(),
    usedBy: usersOf(code).at(-1) ?? null,
    uses: usesOf(code),
    used: usersOf(code).length,
  };
}

export function wasUsedBy(code: IssuedCode, id: string): boolean {
  return usersOf(code).some((user) => user.id === id);
}

/** The code after `user` has taken one of its uses. */
export function afterUse(code: IssuedCode, user: Named): IssuedCode {
  const users = [...usersOf(code), user];
  return users.length < usesOf(code) ? { ...code, usedEarlierBy: users } : { ...code, usedBy: user };
}

function usersOf({ usedEarlierBy = [], usedBy }: IssuedCode): Named[] {
  return usedBy ? [...usedEarlierBy, usedBy] : usedEarlierBy;
}

function usesOf({ grants }: IssuedCode): number {
  return grants.kind === "invite" ? (grants.uses ?? 1) : 1;
}
