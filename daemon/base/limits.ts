/** Shared limits. They are apart from the schemas so that the CLI can use them without loading zod. */

/** A terminal's input that its program has not yet read. */
export const MAX_INPUT_BYTES = 512 * 1024;

/** Paths named in one transfer. */
export const MAX_SOURCES = 5000;

/** The longest that one request may wait for an event, which lets a tool answer within 50 s. */
export const MAX_WAIT_SEC = 45;

/** Just under the longest delay that a timer can hold. */
export const MAX_TIMEOUT_SEC = 24 * 86_400;

/** How long a stream waits for a lost link: by default for work and for a connection, and at most. */
export const RECONNECT_SEC = { work: 60, connection: 3600, max: 86_400 } as const;

/** The longest that a connection code lets a guest in for. */
export const GRANT_MAX_SEC = 86_400;

/** Models see no longer an edge than about this, and some clients take no more than 1 MB of base64. */
export const MODEL_PICTURE = { edge: 1568, bytes: 720_000 };

/** What a relay carries for all guests together, unless its owner says otherwise: most of a gigabit line. */
export const RELAY_GUEST_MB_PER_SEC = 100;
