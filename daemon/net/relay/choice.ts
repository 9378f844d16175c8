/** Which relays a machine uses. Pure, so that the choice can be tested where the public service cannot be reached. */

export interface RelayChoice {
  /** The engine's public relays and discovery. */
  usePublic: boolean;
  /** Relays at which this machine can be found. */
  urls: string[];
  /** No relay at all, not even a peer's. */
  isOff: boolean;
}

export function chooseRelays(setting: string, fleetRelays: readonly string[]): RelayChoice {
  if (setting === "off") return { usePublic: false, urls: [], isOff: true };
  if (setting !== "auto" && setting !== "fleet") return { usePublic: false, urls: [setting], isOff: false };
  return { usePublic: setting === "auto" && fleetRelays.length === 0, urls: [...new Set(fleetRelays)], isOff: false };
}

/** Whether a relay belongs to the engine's makers. */
export function isPublicRelay(url: string): boolean {
  return /(^|\.)iroh\.(link|network|computer)\.?$/.test(new URL(url).hostname);
}

export interface Search {
  setting: string;
  /** Where the peer was last found, or where its code says that it is. */
  theirs: string | null;
  /** Relays that it shares with this machine; none for a temporary peer. */
  shared: readonly string[];
  publicRelays: readonly string[];
}

/** The relays at which to look for one peer, best first. Successive dials take them in turn. */
export function relaysToTry({ setting, theirs, shared, publicRelays }: Search): string[] {
  if (setting === "off") return [];
  if (theirs === null || !isPublicRelay(theirs)) return [...new Set([...(theirs ? [theirs] : []), ...shared])];
  // A fleet with a relay of its own has left the public ones, whatever the address book says.
  if (setting === "fleet" || shared.some((url) => !isPublicRelay(url))) return [...shared];
  // A machine on the public relays moves to whichever is nearest.
  return [...new Set([theirs, ...publicRelays])];
}
