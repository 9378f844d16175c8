/** Where an operation's input is in a request, and how it is read from there. */
import { isUtf8 } from "node:buffer";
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

function fromQuery({ shape }: z.ZodObject, query: Record<string, unknown>): Record<string, unknown> {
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
