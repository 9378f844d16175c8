// The check behind promises.test.js, tried on made-up changes.
import { Argument, Command, Option } from "commander";
import t from "tap";
import { z } from "zod";
import { breaksOf } from "./support/contract-breaks.js";
import { commandSections, errorSections, fieldsOf, formatContract, routeSections } from "./support/contract.js";

const HARMLESS = undefined;
const [text, count, object] = [z.string(), z.int(), z.strictObject];

/** Each case is a title, the old and the new, and the one break that must be found. */
function judge(title, contractOf, cases) {
  t.test(title, async (t) => {
    for (const [change, before, after, fault] of cases) {
      const found = breaksOf(JSON.parse(formatContract(contractOf(before))), contractOf(after));
      if (fault === HARMLESS) t.strictSame(found, [], change);
      else t.match(found, { length: 1, 0: fault }, change);
    }
  });
}

const field = (section, io) => (schema) => ({
  [section]: fieldsOf(z.toJSONSchema(object({ a: schema }), { io }), "body"),
});

judge("an input may only widen", field("it takes", "input"), [
  ["a new value", z.enum(["x"]), z.enum(["x", "y"]), HARMLESS],
  ["any text for a choice", z.enum(["x"]), text, HARMLESS],
  ["looser bounds", count.min(1).max(5), count.min(0).max(6), HARMLESS],
  ["no bounds", text.min(1).max(5).regex(/x/), text, HARMLESS],
  ["an end included", z.number().gt(0).lt(1), z.number().min(0).max(1), HARMLESS],
  ["another type", text, z.union([text, count]).nullable(), HARMLESS],
  ["fractions too", count, z.number(), HARMLESS],
  ["now optional", text, text.default("x"), HARMLESS],
  ["a new optional field", object({}), object({ b: text.optional() }), HARMLESS],
  ["a required field in a new one", object({}), object({ b: object({ c: text }).optional() }), HARMLESS],
  ["an object or a list too", text, z.union([text, object({ b: text }), text.array()]), HARMLESS],
  ["a second kind of object", object({ b: text }), z.union([object({ b: text }), object({ c: text })]), HARMLESS],
  ["a lost value", z.enum(["x", "y"]), z.enum(["x"]), /body.a no longer takes/],
  ["a choice for any text", text, z.enum(["x"]), /no longer takes/],
  ["only true", z.boolean(), z.literal(true), /no longer takes/],
  ["a higher minimum", count.min(0), count.min(1), /no longer takes/],
  ["a lower maximum", count.max(5), count.max(4), /no longer takes/],
  ["the low end left out", z.number().min(0), z.number().gt(0), /no longer takes/],
  ["the high end left out", z.number().max(1), z.number().lt(1), /no longer takes/],
  ["a first bound", text, text.max(9), /no longer takes/],
  ["no empty list", text.array(), text.array().min(1), /no longer takes/],
  ["another pattern", text.regex(/x/), text.regex(/y/), /no longer takes/],
  ["a keyword that the check does not know", count, count.multipleOf(2), /no longer takes/],
  ["another default", count.default(1), count.default(2), /no longer takes/],
  ["a changed type", text, count, /no longer takes/],
  ["no fractions", z.number(), count, /no longer takes/],
  ["no null", text.nullable(), text, /no longer takes .*null/],
  ["no unknown fields", z.object({}), object({}), /no longer takes/],
  ["narrower items", text.array(), text.max(1).array(), /body.a\[\] no longer takes/],
  ["narrower values", z.record(text, text), z.record(text, text.max(1)), /body.a\{\} no longer takes/],
  ["narrower keys", z.record(text, text), z.record(text.max(1), text), /body.a\{key\} no longer takes/],
  ["now required", text.optional(), text, /is now required/],
  ["a new required field", object({}).array(), object({ b: text }).array(), /body.a\[\].b is new, and required/],
  ["a lost field", object({ b: text.optional() }), object({}), /body.a.b is gone/],
]);

judge("an output keeps its type", field("it gives", "output"), [
  ["a new value", z.enum(["x"]), z.enum(["x", "y"]), HARMLESS],
  ["a new field", object({}), object({ b: text }), HARMLESS],
  ["now certain", text.nullable().optional(), text, HARMLESS],
  ["a longer text", text.max(1), text.max(2), HARMLESS],
  ["a changed type", text, count, /may now be .*integer/],
  ["another type", text, z.union([text, z.boolean()]), /may now be .*boolean/],
  ["nullable", object({ b: text }), object({ b: text }).nullable(), /may now be .*null/],
  ["nullable items", text.array(), text.nullable().array(), /body.a\[\] may now be .*null/],
  ["fractions", count, z.number(), /may now be .*number/],
  ["a time in any form", z.iso.datetime(), text, /may now be/],
  ["a second kind of object", object({ b: text }), z.union([object({ b: text }), object({ c: text })]), /may now be/],
  ["a renamed value", z.enum(["x", "y"]).nullable(), z.enum(["x", "z"]).nullable(), /is never y/],
  ["optional", text, text.optional(), /may now be absent/],
  ["a lost field", object({ b: text }), object({}), /body.a.b is gone/],
]);

const json = (schema) => ({ content: { "application/json": { schema: z.toJSONSchema(schema) } } });
const upTo = (most) => ({ n: count.max(most) });

function route({ path = "/v1/x", responses = {}, query = {}, requestBody }) {
  const parameters = Object.entries(query).map(([name, value]) => ({
    name,
    in: "query",
    required: true,
    schema: z.toJSONSchema(value, { io: "input" }),
  }));
  const document = {
    paths: { [path]: { get: { parameters, requestBody, responses } } },
    components: { responses: { Failure: {} } },
  };
  return routeSections(document);
}

const remote = "/v1/machines/{machine}/x";
judge("routes", route, [
  ["a new status", { responses: { 200: {} } }, { responses: { 200: {}, 206: {} } }, HARMLESS],
  ["a looser query", { query: upTo(5) }, { query: upTo(6) }, HARMLESS],
  ["a tighter query", { query: upTo(5) }, { query: upTo(4) }, /query n no longer takes/],
  ["on a machine too", { path: remote, query: upTo(5) }, { path: remote, query: upTo(4) }, /query n no longer takes/],
  ["a new required query", {}, { query: upTo(5) }, /query n is new, and required/],
  ["another status", { responses: { 200: {} } }, { responses: { 201: {} } }, /gives 200: is gone/],
  ["any success", { responses: { 202: json(text) } }, { responses: { 202: json(count) } }, /202: body may now be/],
  ["JSON for bytes", { requestBody: { content: {} } }, { requestBody: json(text) }, /body no longer takes .*bytes/],
  ["another path", {}, { path: "/v1/y" }, /GET \/v1\/x takes: is gone/],
]);

judge("errors", errorSections, [
  ["a new code", {}, { a: { status: 400 } }, HARMLESS],
  ["a lost code", { a: { status: 400 } }, {}, /a is gone/],
  ["another status", { a: { status: 400 } }, { a: { status: 404 } }, /status 404/],
]);

function command(parts) {
  const program = new Command("mesh");
  const child = program.command("do");
  for (const part of parts) {
    const made = typeof part !== "string" ? part : part.startsWith("-") ? new Option(part) : new Argument(part);
    if (made instanceof Option) child.addOption(made);
    else child.addArgument(made);
  }
  return commandSections(program);
}

const choice = (...values) => [new Option("--a <x>").choices(values)];
judge("commands", command, [
  ["a new flag, and a short form", ["--a"], ["-a, --a", "--b <x>"], HARMLESS],
  ["a new optional argument", ["<a>"], ["<a>", "[b]"], HARMLESS],
  ["any number for one", ["<a>"], ["[a...]"], HARMLESS],
  ["a new choice", choice("x"), choice("x", "y"), HARMLESS],
  ["a lost choice", choice("x", "y"), choice("x"), /--a no longer takes/],
  ["a switch takes a value", ["--a"], ["--a <x>"], /--a no longer takes .*switch/],
  ["a switch may take a value", ["--a"], ["--a [x]"], /--a no longer takes .*switch/],
  ["a flag loses its value", ["--a <x>"], ["--a"], /--a no longer takes .*value/],
  ["a flag takes many values", ["--a <x>"], ["--a <x...>"], /--a no longer takes/],
  ["a short form moves", ["-a, --a", "--b"], ["--a", "-a, --b"], /-a no longer takes .*short for --a/],
  ["a new required flag", [], [new Option("--a <x>").makeOptionMandatory()], /--a is new, and required/],
  ["a new required argument", ["<a>"], ["<a>", "<b>"], /mesh do takes: argument 2 is new, and required/],
  ["an argument is now required", ["[a]"], ["<a>"], /is now required/],
  ["an argument is pushed along", ["<a>"], ["<b>", "[a]"], /argument 1 no longer takes/],
  ["one for any number", ["<a...>"], ["<a>"], /no longer takes .*words/],
  ["a lost argument", ["<a>", "[b]"], ["<a>"], /argument 2 is gone/],
]);
