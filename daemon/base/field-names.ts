import { MeshError } from "./errors.js";

/** How `describeIssues` leads each of its parts, in this release and the ones before. */
const LEADING_FIELD = /(?<=^|; )([a-z]\w*)(?:\.\d+)?(?=: )/g;

/** Calls the fields in a refusal by the names that the caller typed: a command's flags, or a tool's arguments. */
export function renameFields(error: MeshError, nameOf: (field: string) => string | undefined): MeshError {
  if (!error.is("invalid_argument")) return error;
  const message = error.message.replace(LEADING_FIELD, (whole, field: string) => nameOf(field) ?? whole);
  return new MeshError("invalid_argument", message, error);
}
