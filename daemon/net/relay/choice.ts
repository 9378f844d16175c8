/** Which relays a machine uses. Pure, so that the choice can be tested where the public service cannot be reached. */

/** For the lab, which cannot reach the public relays. */
export const STAND_IN_RELAYS = process.env.MESH_TEST_PUBLIC_RELAYS?.split(",");

const STOCK_QUIC_PORT = 7842;
/** A peer gets this many dials at the fleet's relays, about 15 s, before the public service hears of the search. */
const PRIVATE_DIALS = 5;

export interface RelayChoice {
  /** The engine's public relays and discovery. */
  usePublic: boolean;
  /** Relays at which this machine can be found. */
  urls: string[];
  /** No relay at all, not even a peer's. */
  isOff: boolean;
  /** The public relays, without discovery, take the place of `urls` while all of those are down. */
  mayFallBack?: boolean;
  /** Set when the one URL is the user's own setting, and so may be a stock iroh relay. */
  custom?: { quicPort: number; token: string | undefined };
}

interface RelaySettings {
  relay: string;
  relayToken?: string;
  relayQuicPort?: number;
}

export function chooseRelays(settings: RelaySettings, fleetRelays: readonly string[]): RelayChoice {
  const { relay, relayToken: token, relayQuicPort: quicPort = STOCK_QUIC_PORT } = settings;
  if (relay === "off") return { usePublic: false, urls: [], isOff: true };
  if (relay !== "auto" && relay !== "fleet")
    return { usePublic: false, urls: [relay], isOff: false, custom: { quicPort, token } };
  const urls = [...new Set(fleetRelays)];
  const isAuto = relay === "auto";
  return { usePublic: isAuto && urls.length === 0, urls, isOff: false, mayFallBack: isAuto && urls.length > 0 };
}

/** Whether a relay belongs to the engine's makers. */
export function isPublicRelay(url: string): boolean {
  return STAND_IN_RELAYS?.includes(url) || /(^|\.)iroh\.(link|network|computer)\.?$/.test(new URL(url).hostname);
}

interface Search {
  setting: string;
  /** Where the machine was last found, or where its code says that it is. */
  theirs: string | null;
  publicRelays: readonly string[];
}

/** The relays at which to look for a machine of another fleet, best first. Successive dials take them in turn. */
export function relaysToTry({ setting, theirs, publicRelays }: Search): string[] {
  if (setting === "off" || theirs === null) return [];
  if (!isPublicRelay(theirs)) return [theirs];
  // A machine on the public relays moves to whichever is nearest.
  return setting === "fleet" ? [] : [...new Set([theirs, ...publicRelays])];
}

export interface PeerSearch extends Search {
  own: RelayChoice;
  isFallingBack: boolean;
  isInFleet: boolean;
  /** Counts the dials since the last session. */
  attempt: number;
}

/** The relay for one dial of a known machine. */
export function relayForDial(search: PeerSearch): string | null {
  const relays = relaysOfPeer(search);
  return relays[search.attempt % relays.length] ?? null;
}

function relaysOfPeer({ own, isFallingBack, isInFleet, attempt, ...search }: PeerSearch): string[] {
  const { theirs, publicRelays } = search;
  // Discovery finds a machine that has moved. The engine would stay connected to every relay that a dial has named.
  if (own.usePublic && theirs && isPublicRelay(theirs)) return [theirs];
  // Two machines that have just left the fleet's relay both dial through the first public one, and so meet there.
  if (own.usePublic) return [...(theirs ? [theirs] : []), ...(isInFleet ? publicRelays.slice(0, 1) : [])];
  if (!isInFleet || own.isOff) return relaysToTry(search);
  // A machine that was last seen elsewhere may never have heard of the fleet's relays.
  const mayBeStranded = attempt >= PRIVATE_DIALS && !own.urls.includes(theirs ?? "");
  const searchesPublic = own.mayFallBack && (isFallingBack || mayBeStranded);
  const last = theirs && (searchesPublic || !isPublicRelay(theirs)) ? [theirs] : [];
  return [...new Set([...last, ...own.urls, ...(searchesPublic ? publicRelays : [])])];
}
