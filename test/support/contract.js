// What programs may rely on, as plain data: { section: { field: forms } }. A section whose name ends in "takes" is an
// input. A field that ends in `?` is optional, and each of its forms is one type with its values and bounds.

const NOT_PROMISED = ["$schema", "description", "examples"];

/** A JSON schema's alternatives, each of one type. */
function alternativesOf({ anyOf, oneOf, ...shared }) {
  if (anyOf ?? oneOf) return (anyOf ?? oneOf).flatMap((part) => alternativesOf({ ...shared, ...part }));
  return [shared.type ?? "any"].flat().map((type) => ({ ...shared, type }));
}

function formOf({ type, const: only, ...keywords }) {
  const says = ([keyword, value]) =>
    !NOT_PROMISED.includes(keyword) &&
    Math.abs(value) !== Number.MAX_SAFE_INTEGER &&
    // The pattern of a named format is zod's own.
    !(keyword === "pattern" && keywords.format);
  return {
    type,
    ...(only !== undefined && { enum: [only] }),
    ...Object.fromEntries(Object.entries(keywords).filter(says)),
  };
}

/** A schema and all that is in it. `[]` is a list's items, `{}` a map's values and `{key}` its keys. */
export function fieldsOf(schema, path, isRequired = true) {
  const forms = [];
  const fields = { [isRequired ? path : `${path}?`]: forms };
  for (const alternative of alternativesOf(schema)) {
    const { properties = {}, required = [], items, additionalProperties, propertyNames, ...rest } = alternative;
    // Two kinds of object in one place must not share their fields.
    const variant = ["object", "array"].includes(rest.type) && forms.filter(({ type }) => type === rest.type).length;
    const here = variant ? `${path}|${variant}` : path;
    forms.push(
      formOf({ ...rest, ...(variant && { variant }), ...(additionalProperties === false && { closed: true }) }),
    );
    for (const [name, inner] of Object.entries(properties))
      Object.assign(fields, fieldsOf(inner, `${here}.${name}`, required.includes(name)));
    // A map that says nothing of its keys takes any.
    const keys = propertyNames ?? (additionalProperties?.type && { type: "string" });
    for (const [mark, inner] of Object.entries({ "[]": items, "{}": additionalProperties, "{key}": keys }))
      if (inner) Object.assign(fields, fieldsOf(inner, here + mark));
  }
  return fields;
}

function bodyFields(content) {
  const schema = content?.["application/json"]?.schema;
  return content ? fieldsOf(schema ?? { type: "bytes" }, "body") : {};
}

export function routeSections({ paths, components }) {
  const sections = { "a failure gives": bodyFields(components.responses.Failure.content) };
  for (const [path, methods] of Object.entries(paths)) {
    for (const [method, { parameters, requestBody, responses }] of Object.entries(methods)) {
      const route = `${method.toUpperCase()} ${path}`;
      const inputs = parameters.map(({ name, in: place, required, schema }) =>
        fieldsOf(schema, `${place} ${name}`, required),
      );
      sections[`${route} takes`] = Object.assign({}, ...inputs, bodyFields(requestBody?.content));
      for (const [status, { content }] of Object.entries(responses))
        if (status < 300) sections[`${route} gives ${status}`] = bodyFields(content);
    }
  }
  return sections;
}

export function toolSections(tools) {
  return Object.fromEntries(
    tools.map(({ name, inputSchema }) => [`tool ${name} takes`, fieldsOf(inputSchema, "input")]),
  );
}

export function errorSections(errors) {
  const codes = Object.entries(errors).map(([code, { status }]) => [code, [{ type: `status ${status}` }]]);
  return { errors: Object.fromEntries(codes) };
}

export function commandSections(command, line = command.name()) {
  const fields = {};
  const values = ({ argChoices, defaultValue }) => ({
    ...(argChoices && { enum: argChoices }),
    ...(defaultValue !== undefined && { default: defaultValue }),
  });
  for (const [index, argument] of command.registeredArguments.entries()) {
    // The name is all that tells two arguments apart, should they change places.
    const form = { name: argument.name(), ...values(argument) };
    const types = argument.variadic ? ["word", "words"] : ["word"];
    fields[`argument ${index + 1}${argument.required ? "" : "?"}`] = types.map((type) => ({ type, ...form }));
  }
  for (const option of command.options) {
    const { long, short, required, optional, variadic, mandatory } = option;
    // None of these includes another: each changes what becomes of the next word.
    const type = (required ? "value" : optional ? "optional value" : "switch") + (variadic ? "s" : "");
    fields[(long ?? short) + (mandatory ? "" : "?")] = [{ type, ...values(option) }];
    if (long && short) fields[`${short}?`] = [{ type: `short for ${long}` }];
  }
  const children = command.commands.map((child) => commandSections(child, `${line} ${child.name()}`));
  return Object.assign({ [`${line} takes`]: fields }, ...children);
}

/** JSON with a line for each field, so that a change reads well in a diff. */
export function formatContract(contract) {
  const block = (object, indent, format) => {
    const lines = Object.entries(object).map(([key, value]) => `${indent}  ${JSON.stringify(key)}: ${format(value)}`);
    return lines.length > 0 ? `{\n${lines.join(",\n")}\n${indent}}` : "{}";
  };
  return `${block(contract, "", (fields) => block(fields, "  ", JSON.stringify))}\n`;
}
