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
