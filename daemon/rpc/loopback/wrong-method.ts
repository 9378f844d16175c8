import type { FastifyRequest } from "fastify";
import { MeshError } from "../../base/errors.js";
import { forwardedKey, LOCAL_ROUTES, MACHINE_ROUTES, methodsAt } from "../../operations.js";

const KEYS = [...Object.keys(LOCAL_ROUTES), ...Object.keys(MACHINE_ROUTES).map(forwardedKey)];

/** `curl` without a body sends GET. The failure stays a 404, which clients already expect. */
export function suggestMethod(failure: MeshError, { method, url }: FastifyRequest): MeshError {
  const methods = failure.is("not_found") ? methodsAt(url.split("?", 1).join(), KEYS) : [];
  if (methods.length === 0 || methods.includes(method)) return failure;
  return new MeshError("not_found", failure.message, { suggestion: `That path takes ${methods.join(" or ")}.` });
}
