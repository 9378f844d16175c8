/** Where an operation's input is in a request, and how it is read from there. */
import { isUtf8 } from "node:buffer";
import type { IncomingHttpHeaders } from "node:http";
import { z } from "zod";
import { MeshError } from "../base/errors.js";
import { parseInput } from "../base/validate.js";
import { hasJsonBody, parametersOf } from "./http.js";
import type { Operation } from "./operation.js";

const Fields = z.record(z.string(), z.unknown(), "The body must be a JSON object");
const Flag = z.stringbool();

export function readInput(
  { route, input }: Operation,
  request: { url: string; params: unknown; query: unknown; body: unknown },
): Record<string, unknown> {
  refuseBadEscapes(request.url);
  const query = request.query as Record<string, unknown>;
  const body = parseInput(Fields, request.body ?? {});
  const isJson = hasJsonBody(route);
  if (isJson) refuseAny(Object.keys(query), "query parameter");
  else refuseAny(Object.keys(body), "field");

  const fields = isJson ? body : fromQuery(input, query);
  const repeated = parametersOf(route).filter((name) => name in fields);
  refuseAny(repeated, isJson ? "field" : "query parameter");
  return parseInput(input, { ...fields, ...(request.params as object) });
}

/** The query's parser would keep such escapes as text, and so name another file. */
function refuseBadEscapes(url: string): void {
  for (const [escapes] of url.matchAll(/(%[0-9a-f]{2})+/gi)) {
    if (!isUtf8(Buffer.from(escapes.replaceAll("%", ""), "hex")))
      throw new MeshError("invalid_argument", `${escapes.slice(0, 60)} in the URL is not valid UTF-8.`);
  }
}

function refuseAny([name]: string[], what: string): void {
  if (name === undefined) return;
  throw new MeshError("invalid_argument", `This route takes no ${what} "${name.slice(0, 100)}".`);
}

export function fromQuery({ shape }: z.ZodObject, query: Record<string, unknown>): Record<string, unknown> {
  return Object.fromEntries(Object.entries(query).map(([name, text]) => [name, fromText(shape[name], text)]));
}

/** Text that does not fit the field's type is left as it is, for the schema to refuse. */
function fromText(schema: unknown, text: unknown): unknown {
  if (schema instanceof z.ZodOptional || schema instanceof z.ZodDefault) return fromText(schema.unwrap(), text);
  if (schema instanceof z.ZodArray) return [text].flat();
  if (schema instanceof z.ZodBoolean) return Flag.safeParse(text).data ?? text;
  if (schema instanceof z.ZodNumber && /^-?\d{1,15}(\.\d+)?$/.test(String(text))) return Number(text);
  return text;
}

/** A PUT's body replaces the whole file. A header that means anything else is refused, since ignoring it loses data. */
export function checkWholeBody(headers: IncomingHttpHeaders): MeshError | undefined {
  const refusal = (cause: string, suggestion: string): MeshError =>
    new MeshError("invalid_argument", `${cause} Nothing was written.`, { suggestion });

  if (headers.range !== undefined || !coversWholeFile(headers)) {
    const cause = "An upload replaces the whole file, so it cannot have a Content-Range or Range for a part.";
    return refusal(cause, "Send the whole file (curl without -C), or use mesh cp, which resumes.");
  }
  const codings = `${headers["content-encoding"] ?? ""},${headers["transfer-encoding"] ?? ""}`;
  if (/[^\s,]/.test(codings.replace(/identity|chunked/gi, ""))) {
    const cause = "An upload is stored as it comes, so it cannot have a Content-Encoding or be compressed on its way.";
    return refusal(cause, "Send the plain bytes. To store the compressed ones, leave the header out.");
  }
  if (/^multipart\/form-data/i.test(headers["content-type"] ?? "")) {
    return refusal("The body is a form, and not the file's own bytes.", "Send the file itself: curl -T, not -F.");
  }
  const condition = ["if-match", "if-none-match", "if-unmodified-since"].find((name) => name in headers);
  return condition ? refusal(`An upload cannot depend on ${condition}.`, "Leave that header out.") : undefined;
}

/** `curl -C -` names all of the file as its range. */
function coversWholeFile({ "content-range": range, "content-length": length }: IncomingHttpHeaders): boolean {
  return range === undefined || range === `bytes 0-${Number(length) - 1}/${length}`;
}
