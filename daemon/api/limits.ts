/** Limits that code which must not load the schemas also needs. */

/** A terminal's input that its program has not yet read. */
export const MAX_INPUT_BYTES = 512 * 1024;

/** Paths named in one transfer. */
export const MAX_SOURCES = 5000;
