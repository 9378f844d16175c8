import { z } from "zod";
import { Time } from "../../base/schemas.js";
import { operation } from "../../rpc/operation.js";

export const open = operation({
  route: "POST /v1/ui",
  summary: "Serve the web page, and issue a link that signs one browser in",
  needs: "owner",
  audit: "ui.open",
  input: {
    sameUser: z.boolean().optional().describe("On Linux, refuse the link to a browser that another user runs"),
  },
  output: z.object({ url: z.string(), expiresAt: Time, idleSec: z.number() }),
});
