/** For an error code in a pattern. With a plain string, t.match lets `file_not_found` pass for `not_found`. */
export const exactly = (code) => new RegExp(`^${code}$`);
