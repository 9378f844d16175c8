import { z } from "zod";
import { SystemText, Time } from "../../base/schemas.js";
import { operation } from "../../rpc/operation.js";

const Pixels = z.int().min(1);

export const TakeScreenshot = z.strictObject({
  display: z.int().min(1, "counts from 1").optional().describe("From 1, which is the primary"),
  full: z.boolean().optional().describe("Keep every pixel; otherwise it is scaled down to suit an agent"),
});

export const Screenshot = z.object({
  display: z.int(),
  displays: z.int(),
  displayWidth: Pixels,
  displayHeight: Pixels,
  width: Pixels,
  height: Pixels,
  takenAt: Time,
  caption: z.string().max(500),
  png: z.string().describe("In base64"),
});

const Variable = SystemText.max(4096).optional();

/** The variables that lead to a desktop on Linux. */
export const Desktop = z.strictObject({
  DISPLAY: Variable,
  XAUTHORITY: Variable,
  WAYLAND_DISPLAY: Variable,
  XDG_RUNTIME_DIR: Variable,
  DBUS_SESSION_BUS_ADDRESS: Variable,
});

const Sharing = z.object({
  sharedUntil: Time.nullable(),
  problem: z.string().nullable().describe("Why a screenshot would not work now"),
});

export type TakeScreenshot = z.infer<typeof TakeScreenshot>;
export type Screenshot = z.infer<typeof Screenshot>;
export type Desktop = z.infer<typeof Desktop>;

export const take = operation({
  route: "GET /v1/screenshot",
  summary: "A picture of one display",
  needs: "screen",
  confinedGuests: "harmless",
  audit: "screenshot",
  input: TakeScreenshot,
  output: Screenshot,
});

export const turnOn = operation({
  route: "POST /v1/screen/on",
  summary: "Share this machine's screen for 24 hours",
  needs: "owner",
  audit: "screen.on",
  input: { desktop: Desktop.optional().describe("The desktop to share; the daemon's by default") },
  output: Sharing,
});

export const turnOff = operation({
  route: "POST /v1/screen/off",
  summary: "Stop sharing the screen",
  needs: "owner",
  audit: "screen.off",
  output: Sharing,
});
