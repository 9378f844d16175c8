/** Splits `[USER@]MACHINE` as ssh does, at the last @. A machine's name has none. */
export function splitDestination(typed: string): { user?: string; machine: string } {
  const at = typed.lastIndexOf("@");
  return at > 0 ? { user: typed.slice(0, at), machine: typed.slice(at + 1) } : { machine: typed };
}
