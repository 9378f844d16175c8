import { z } from "zod";
import { ERRORS } from "../base/errors.js";
import { STREAM_PROTOCOL } from "../base/frames.js";
import { Failure, MachineRef, ReconnectSec } from "../base/schemas.js";
import { VERSION } from "../base/version.js";
import { hasJsonBody, parametersOf } from "./http.js";
import { clientRoute, type Frame, type Operation } from "./operation.js";

const FailureReply = z.object({
  error: Failure.extend({ code: z.string().meta({ examples: Object.keys(ERRORS) }) }),
});

/** The loopback API as a client sees it, the operations of other machines included. */
export function openApiDocument(operations: readonly Operation[]): object {
  const paths: Record<string, Record<string, object>> = {};
  for (const operation of operations) {
    const route = clientRoute(operation);
    if (!route) continue;
    const [method = "", path = ""] = route.replace(/:(\w+)/g, "{$1}").split(" ");
    paths[path] = { ...paths[path], [method.toLowerCase()]: describe(operation, route) };
  }
  return {
    openapi: "3.1.0",
    info: { title: "mesh", version: VERSION },
    security: [{ token: [] }],
    components: {
      securitySchemes: { token: { type: "http", scheme: "bearer" } },
      responses: { Failure: { description: "A failure", content: json(FailureReply, "output") } },
    },
    paths,
  };
}

function describe(operation: Operation, route: string): object {
  const { needs, input, output, stream, reconnectSec } = operation;
  const pathNames = parametersOf(route);
  const wait = reconnectSec === undefined ? {} : { reconnectSec: ReconnectSec.default(reconnectSec) };
  const shape: z.ZodRawShape = needs === "owner" ? input.shape : { machine: MachineRef, ...input.shape, ...wait };
  const pick = (isInPath: boolean): z.ZodObject =>
    z.strictObject(Object.fromEntries(Object.entries(shape).filter(([name]) => pathNames.includes(name) === isInPath)));
  const fields = pick(false);
  const isJson = hasJsonBody(route) && Object.keys(fields.shape).length > 0;
  const bytes = { content: { "application/octet-stream": {} } };
  const success = stream
    ? { 101: { description: `A stream; send Upgrade: ${STREAM_PROTOCOL}` } }
    : { 200: { description: "Success", content: output && json(output, "output") } };

  return {
    summary: operation.summary,
    security: route === "GET /v1/health" ? [] : undefined,
    "x-needs": needs === "owner" ? undefined : needs,
    "x-audit": operation.audit,
    "x-frames": Array.isArray(stream) ? stream.map(describeFrame) : undefined,
    parameters: [...parameters(pick(true), "path"), ...(isJson ? [] : parameters(fields, "query"))],
    requestBody: isJson ? { content: json(fields, "input") } : operation.rawBody && bytes,
    responses: {
      ...success,
      ...(operation.ranges && { 206: { description: "The range asked for" } }),
      default: { $ref: "#/components/responses/Failure" },
    },
  };
}

function describeFrame({ message, ...frame }: Frame): object {
  return { ...frame, schema: message && jsonSchema(message, frame.from === "client" ? "input" : "output") };
}

function parameters(schema: z.ZodObject, place: "path" | "query"): object[] {
  const { properties = {}, required = [] } = z.toJSONSchema(schema, { io: "input" });
  return Object.entries(properties).map(([name, value]) => ({
    name,
    in: place,
    required: required.includes(name),
    schema: value,
  }));
}

function json(schema: z.ZodType, io: "input" | "output"): object {
  return { "application/json": { schema: jsonSchema(schema, io) } };
}

function jsonSchema(schema: z.ZodType, io: "input" | "output"): object {
  const converted = z.toJSONSchema(schema, {
    io,
    // Replies gain fields in later releases.
    override: ({ jsonSchema: part }) => {
      if (io === "output" && part.additionalProperties === false) delete part.additionalProperties;
    },
  });
  return { ...converted, $schema: undefined };
}
