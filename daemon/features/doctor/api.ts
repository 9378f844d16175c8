import { z } from "zod";
import { operation } from "../../rpc/operation.js";

export const Check = z.object({
  name: z.string(),
  status: z.enum(["ok", "warn", "fail"]),
  detail: z.string(),
  cure: z.string().optional(),
});
export type Check = z.infer<typeof Check>;

export const examine = operation({
  route: "GET /v1/doctor",
  summary: "Check this machine, and its path to each other machine or to one",
  needs: "owner",
  input: { machine: z.string().optional() },
  output: z.object({
    ok: z.boolean(),
    checks: z.array(Check),
    machines: z.array(Check.extend({ path: z.string().nullable() })),
  }),
});
