import { z } from "zod";
import { ERRORS } from "../base/errors.js";
import { STREAM_PROTOCOL } from "../base/frames.js";
import { MachineParams, type MachineRouteSpec, type RouteSpec } from "../base/schemas.js";
import { VERSION } from "../base/version.js";
import { forwardedKey, LOCAL_ROUTES, MACHINE_ROUTES } from "../operations.js";

const Failure = z.object({
  error: z.object({
    code: z.string().meta({ examples: Object.keys(ERRORS) }),
    message: z.string(),
    suggestion: z.string(),
  }),
});

/** The loopback API as a client sees it, machine routes included. */
export function openApiDocument(): object {
  const forwarded = Object.entries<MachineRouteSpec>(MACHINE_ROUTES).map(([key, spec]): [string, RouteSpec] => [
    forwardedKey(key),
    { ...spec, params: MachineParams.extend(spec.params?.shape ?? {}) },
  ]);
  const paths: Record<string, Record<string, object>> = {};
  for (const [key, spec] of [...Object.entries<RouteSpec>(LOCAL_ROUTES), ...forwarded]) {
    const [method = "", path = ""] = key.replace(/:(\w+)/g, "{$1}").split(" ");
    (paths[path] ??= {})[method.toLowerCase()] = { ...operation(spec), ...(path === "/v1/health" && { security: [] }) };
  }
  return {
    openapi: "3.1.0",
    info: { title: "mesh", version: VERSION },
    security: [{ token: [] }],
    components: {
      securitySchemes: { token: { type: "http", scheme: "bearer" } },
      responses: { Failure: { description: "A failure", content: json(Failure, "output") } },
    },
    paths,
  };
}

function operation(spec: RouteSpec & Partial<MachineRouteSpec>): object {
  const bytes = { "application/octet-stream": {} };
  const success = spec.stream
    ? { 101: { description: `A framed stream; send Upgrade: ${STREAM_PROTOCOL}` } }
    : { 200: { description: "Success", content: spec.reply ? json(spec.reply, "output") : undefined } };
  return {
    summary: spec.summary,
    "x-needs": spec.needs,
    parameters: [...parameters(spec.params, "path"), ...parameters(spec.query, "query")],
    requestBody: spec.body ? { content: json(spec.body, "input") } : spec.rawBody && { content: bytes },
    responses: {
      ...success,
      ...(spec.ranges && { 206: { description: "The range asked for" } }),
      default: { $ref: "#/components/responses/Failure" },
    },
  };
}

function parameters(schema: z.ZodObject | undefined, where: "path" | "query"): object[] {
  const { properties = {}, required = [] } = schema ? z.toJSONSchema(schema, { io: "input" }) : {};
  return Object.entries(properties).map(([name, value]) => ({
    name,
    in: where,
    required: required.includes(name),
    schema: value,
  }));
}

function json(schema: z.ZodType, io: "input" | "output"): object {
  const converted = z.toJSONSchema(schema, {
    io,
    // Replies gain fields in later releases.
    override: ({ jsonSchema }) => {
      if (io === "output" && jsonSchema.additionalProperties === false) delete jsonSchema.additionalProperties;
    },
  });
  return { "application/json": { schema: { ...converted, $schema: undefined } } };
}
