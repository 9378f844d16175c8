/** A PUT's body becomes the whole file. A header that gives it another meaning is refused, as ignoring it loses data. */
import type { IncomingHttpHeaders } from "node:http";
import { MeshError } from "../base/errors.js";

const CONDITIONS = ["if-match", "if-none-match", "if-unmodified-since"];

export function checkWholeBody(headers: IncomingHttpHeaders): MeshError | undefined {
  const refusal = (cause: string, suggestion: string): MeshError =>
    new MeshError("invalid_argument", `${cause} Nothing was written.`, { suggestion });

  if (headers.range !== undefined || !coversWholeFile(headers)) {
    return refusal(
      "An upload replaces the whole file, so it cannot have a Content-Range or Range for a part.",
      "Send the whole file (curl without -C), or use mesh cp, which resumes.",
    );
  }
  const codings = `${headers["content-encoding"] ?? ""},${headers["transfer-encoding"] ?? ""}`;
  if (/[^\s,]/.test(codings.replace(/identity|chunked/gi, ""))) {
    return refusal(
      "An upload is stored as it comes, so it cannot have a Content-Encoding or be compressed on its way.",
      "Send the plain bytes. To store the compressed ones, leave the header out.",
    );
  }
  if (/^multipart\/form-data/i.test(headers["content-type"] ?? "")) {
    return refusal("The body is a form, and not the file's own bytes.", "Send the file itself: curl -T, not -F.");
  }
  const condition = CONDITIONS.find((name) => name in headers);
  return condition ? refusal(`An upload cannot depend on ${condition}.`, "Leave that header out.") : undefined;
}

/** `curl -C -` names all of the file as its range. */
function coversWholeFile({ "content-range": range, "content-length": length }: IncomingHttpHeaders): boolean {
  return range === undefined || range === `bytes 0-${Number(length) - 1}/${length}`;
}
