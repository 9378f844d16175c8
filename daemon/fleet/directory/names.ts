import { hostname } from "node:os";
import { NAME_PATTERN } from "../../../certs/records.js";
import { foldName } from "../../../certs/roster.js";
import { MeshError } from "../../base/errors.js";

export function parseName(typed: string): string {
  const name = typed.trim().normalize("NFC");
  if (foldName(name) === "local") {
    throw new MeshError("invalid_argument", 'The name "local" always means the machine that you are on.', {
      suggestion: "Choose another name.",
    });
  }
  if (NAME_PATTERN.test(name)) return name;
  throw new MeshError("invalid_argument", `${JSON.stringify(typed)} cannot be a machine's name.`, {
    suggestion: `Use up to 63 letters, digits, dots, dashes and underscores, such as ${plainName(name)}.`,
  });
}

/** A valid ASCII name made from any text, so that a stranger's name cannot imitate another's. */
export function plainName(text: string): string {
  const name = text
    .normalize("NFKD")
    .replace(/\p{M}/gu, "")
    .replace(/[^\w.-]+/g, "-")
    .replace(/^[_.-]+|-+$/g, "")
    .slice(0, 48);
  return name === "" ? "machine" : foldName(name) === "local" ? "local-machine" : name;
}

export function defaultName(): string {
  return plainName(hostname().split(".", 1).join());
}
