export const CAPABILITIES = [
  "exec",
  "terminal",
  "jobs",
  "files.read",
  "files.write",
  "forward",
  "screen",
  "agents",
  "elevated",
] as const;

export type Capability = (typeof CAPABILITIES)[number];

export const DEFAULT_CAPABILITIES: readonly Capability[] = CAPABILITIES.filter((name) => name !== "elevated");

/** Each of these amounts to the user's whole account. */
export const WHOLE_ACCOUNT: readonly Capability[] = ["exec", "terminal", "jobs", "agents", "files.write"];

export function isCapability(name: unknown): name is Capability {
  return CAPABILITIES.includes(name as Capability);
}
