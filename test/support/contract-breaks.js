// Whether one contract, as contract.js describes it, keeps the promises of an earlier one.
import { isDeepStrictEqual } from "node:util";

const SIZES = ["minLength", "maxLength", "minItems", "maxItems"];
const BOUNDS = ["minimum", "exclusiveMinimum", "maximum", "exclusiveMaximum", ...SIZES];

/** Whether all that `narrow` allows passes one keyword of a wider form. One that is not known must stay as it is. */
function passes(narrow, keyword, limit) {
  if (keyword === "type") return [narrow.type, "any", narrow.type === "integer" && "number"].includes(limit);
  if (keyword === "enum") return narrow.enum?.every((value) => limit.includes(value));
  if (keyword === "minimum") return narrow.minimum >= limit || narrow.exclusiveMinimum >= limit;
  if (keyword === "maximum") return narrow.maximum <= limit || narrow.exclusiveMaximum <= limit;
  if (keyword === "exclusiveMinimum") return narrow.minimum > limit || narrow.exclusiveMinimum >= limit;
  if (keyword === "exclusiveMaximum") return narrow.maximum < limit || narrow.exclusiveMaximum <= limit;
  if (SIZES.includes(keyword)) return keyword.startsWith("min") ? narrow[keyword] >= limit : narrow[keyword] <= limit;
  return isDeepStrictEqual(narrow[keyword], limit);
}

function includes(wide, narrow, ignored) {
  return Object.entries(wide).every(([keyword, limit]) => ignored.includes(keyword) || passes(narrow, keyword, limit));
}

function inputBreak(old, now) {
  if (old.isOptional && !now.isOptional) return "is now required";
  const keepsDefault = (was, form) => !("default" in was) || isDeepStrictEqual(was.default, form.default);
  const lost = old.forms.find(
    (was) => !now.forms.some((form) => includes(form, was, ["default"]) && keepsDefault(was, form)),
  );
  return lost && `no longer takes ${JSON.stringify(lost)}`;
}

function outputBreak(old, now) {
  if (!old.isOptional && now.isOptional) return "may now be absent";
  const isExpected = (form) =>
    old.forms.some((was) => was.variant === form.variant && includes(was, form, ["enum", "default", ...BOUNDS]));
  const strange = now.forms.find((form) => !isExpected(form));
  if (strange) return `may now be ${JSON.stringify(strange)}`;
  const isGiven = (value) => now.forms.some((form) => form.enum?.includes(value) ?? form.type !== "null");
  const lost = old.forms.flatMap((was) => was.enum ?? []).filter((value) => !isGiven(value));
  return lost.length > 0 && `is never ${lost.join(" or ")}`;
}

function byPath(fields) {
  return new Map(
    Object.entries(fields).map(([key, forms]) => [key.replace(/\?$/, ""), { isOptional: key.endsWith("?"), forms }]),
  );
}

/** Whether a request that knows only the `old` fields is affected by a new one at `path`. */
function reaches(old, path) {
  const [, parent, step] = /^(.+)(\.[^.[{]+|\[\]|\{\}|\{key\})$/.exec(path) ?? [];
  if (parent === undefined) return true;
  return old
    .get(parent)
    ?.forms.some(({ type, closed }) =>
      step === "[]" ? type === "array" : type === "object" && (step.startsWith(".") || !closed),
    );
}

/** A line for each promise of `promised` that `current` breaks. An input may only widen; an output keeps its type. */
export function breaksOf(promised, current) {
  return Object.keys(promised).flatMap((section) => {
    if (!current[section]) return `${section}: is gone`;
    const [old, now, isInput] = [byPath(promised[section]), byPath(current[section]), section.endsWith("takes")];
    const faultOf = (path) => {
      if (!now.has(path)) return "is gone";
      if (old.has(path)) return (isInput ? inputBreak : outputBreak)(old.get(path), now.get(path));
      return isInput && !now.get(path).isOptional && reaches(old, path) && "is new, and required";
    };
    const paths = [...new Set([...old.keys(), ...now.keys()])];
    return paths.filter(faultOf).map((path) => `${section}: ${path} ${faultOf(path)}`);
  });
}
