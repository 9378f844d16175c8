import { z } from "zod";
import { CAPABILITIES, type Capability } from "./capabilities.js";

/**
 * What a caller must have to reach a machine route. Beyond the capabilities:
 * `driver` is any peer that may drive this machine, `fleet` any machine in its roster, and `anyone` includes strangers.
 */
export type Need = Capability | "driver" | "fleet" | "anyone";

export interface RouteSpec {
  summary: string;
  params?: z.ZodObject;
  query?: z.ZodObject;
  body?: z.ZodType;
  /** In bytes, where the server's own limit is too generous. */
  bodyLimit?: number;
  /** Absent for a reply that is not one JSON document. */
  reply?: z.ZodType;
  /** The request's body reaches the handler as a stream, whatever its type. */
  rawBody?: true;
  /** Answers a Range header with 206. */
  ranges?: true;
  /** Upgrades to a framed stream. */
  stream?: true;
}

export interface MachineRouteSpec extends RouteSpec {
  needs: Need;
  /** The name under which the audit trail records it. */
  action: string;
}

export const MachineIdText = z.string().regex(/^[0-9a-f]{64}$/);
export const MachineParams = z.strictObject({ machine: z.string().min(1).max(256) });
export const CapabilityList = z.array(z.enum(CAPABILITIES)).max(64);
export const Ok = z.object({ ok: z.boolean() });
export const Time = z.iso.datetime();

/** Half a surrogate pair would be written as U+FFFD. */
export const WholeText = z.string().refine((text) => !/\p{Surrogate}/u.test(text), "holds half of a Unicode character");
/** Text that goes to the system as an argument, a path or a variable. */
export const SystemText = WholeText.regex(/^[^\0]*$/, "must not hold a NUL character");
export const Environment = z.record(WholeText.regex(/^[^=\0]+$/, "is not a variable's name"), SystemText);

/** Query values arrive as text; clients pass the real type. */
export const QueryFlag = z.union([z.boolean(), z.stringbool()], "must be true or false");
export const QueryCount = z.union(
  [
    z.int().min(0),
    z
      .string()
      .regex(/^\d{1,15}$/)
      .transform(Number),
  ],
  "must be a whole number, 0 or more",
);
export const QuerySeconds = z.union(
  [
    z.number().min(0),
    z
      .string()
      .regex(/^\d{1,9}(\.\d+)?$/)
      .transform(Number),
  ],
  "must be a number of seconds",
);

/** An error, as part of a reply. */
export const Failure = z.object({ code: z.string(), message: z.string(), suggestion: z.string() });
