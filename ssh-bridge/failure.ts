import { MeshError } from "../daemon/base/errors.js";
import { printable } from "../daemon/base/text.js";
import { ProtocolError } from "./wire.js";

/** ssh's own exit status for a failure that is not the command's. */
export const FAILED = 255;

/** One line, without its end, that is safe to show on a terminal. */
export function describeFailure(error: unknown): string {
  if (error instanceof ProtocolError) return `mesh: ${error.message}`;
  const { message, suggestion } = MeshError.from(error);
  return printable(`mesh: ${message} ${suggestion}`);
}
