// Inputs that get past a parser's first check: valid ones with something changed.
import assert from "node:assert/strict";
import fc from "fast-check";
import { frameHeader } from "../../dist/daemon/base/frames.js";

export const bytes = (maxLength, minLength = 0) =>
  fc.uint8Array({ minLength, maxLength, size: "max" }).map(Buffer.from);

/** Text put together from a format's own pieces, and some that are foreign to it. */
export const textOf = (...pieces) =>
  fc
    .array(fc.oneof({ weight: 9, arbitrary: fc.constantFrom(...pieces) }, fc.string({ unit: "binary", maxLength: 2 })))
    .map((parts) => parts.join(""));

export const anyValue = fc.oneof(
  fc.jsonValue({ maxDepth: 2 }),
  fc.constantFrom(-1, 0, 0.5, 2 ** 31, 2 ** 53 - 1, 2 ** 53, 1e308, "", "\0", "\ud800", "..", "__proto__", "\x1b[2J"),
  fc.constantFrom("x".repeat(5000), Array(5000).fill(0), JSON.parse('{"__proto__":{"polluted":1}}')),
);

function placesIn(value, path = []) {
  const inner = typeof value === "object" && value !== null ? Object.keys(value) : [];
  return [path, ...inner.flatMap((key) => placesIn(value[key], [...path, key]))];
}

function replaced(value, [key, ...rest], replacement) {
  if (key === undefined) return replacement;
  return Object.assign(Array.isArray(value) ? [] : {}, value, { [key]: replaced(value[key], rest, replacement) });
}

/** One of `samples`, with any one part of it replaced or left out. */
export const altered = (...samples) =>
  fc
    .tuple(fc.constantFrom(...samples), fc.nat(), fc.option(anyValue, { nil: undefined }))
    .map(([sample, index, replacement]) => {
      const places = placesIn(sample);
      return replaced(sample, places[index % places.length], replacement) ?? null;
    });

export const frame = (type, payload) => Buffer.concat([frameHeader(type, payload.length), payload]);

/** What `parse` gives, or undefined when it refuses in the way that it should. Any other failure is thrown. */
export function orRefusal(parse, isRefusal) {
  try {
    return parse();
  } catch (error) {
    if (!isRefusal(error)) throw error;
    assert.ok(
      error.message.length > 10 && error.message.length < 2500,
      `a message of ${error.message.length} characters`,
    );
    return undefined;
  }
}
