import { z } from "zod";
import { Count, MachineIdText, MachineRef, Time } from "../../base/schemas.js";
import { Machine } from "../../fleet/directory/schemas.js";
import { operation } from "../../rpc/operation.js";
import { System } from "../../state/peer-facts.js";

export { System };

export const MAX_LISTED_STREAMS = 2048;

const DetachedStream = z.object({
  machineId: MachineIdText.describe("The machine at its other end"),
  machine: z.string().max(256),
  direction: z.enum(["in", "out"]).describe("in when that machine opened it"),
  action: z.string().max(64).nullable().describe("As the audit trail names it"),
  since: Time,
  heldBytes: Count,
});
export type DetachedStream = z.infer<typeof DetachedStream>;
const DetachedStreams = z.array(DetachedStream).max(MAX_LISTED_STREAMS);

export const MachineStatus = Machine.extend(System.partial().shape).extend({
  lastKnown: z.boolean().describe("The machine could not be asked, so these are the values at measuredAt"),
  measuredAt: Time.nullable(),
  detachedStreams: DetachedStreams.describe(
    "Streams that wait there for a lost link; with lastKnown, those here that wait for it",
  ),
});

export type MachineStatus = z.infer<typeof MachineStatus>;

export const measure = operation({
  route: "GET /v1/system",
  summary: "The machine's system, load and cards, now",
  needs: "driver",
  confinedGuests: "harmless",
  audit: "status",
  isRoutine: true,
  output: System.extend({ detachedStreams: DetachedStreams.optional() }),
});

export const waiting = operation({
  route: "GET /v1/machines/:machine/waiting",
  summary: "The streams here that wait for a lost link to a machine",
  needs: "owner",
  machines: ({ machine }) => [machine],
  input: { machine: MachineRef },
  output: z.object({ detachedStreams: DetachedStreams }),
});

export const status = operation({
  route: "GET /v1/machines/:machine/status",
  summary: "A machine with its system: as it is now, or as last known",
  needs: "owner",
  machines: ({ machine }) => [machine],
  input: { machine: MachineRef },
  output: MachineStatus,
  tool: {
    name: "machine_status",
    family: "machines",
    effect: "reads",
    description:
      "One machine in detail: its system, the user and shell that commands run as, load, memory, disk, what you may " +
      "do there, whether a screenshot would work, and each NVIDIA card with the job that holds it. gpuProbe tells no " +
      "card from a failed probe. With lastKnown set, the machine is offline and the values are old.",
  },
});
