import { z } from "zod";
import { CapabilityList, MachineIdText, MachineRef, Selector, TagList } from "../../base/schemas.js";
import { selectorParts } from "../../base/selector.js";
import { Guest, Machine } from "../../fleet/directory/schemas.js";
import { operation } from "../../rpc/operation.js";

export { Guest, Machine };

const Named = z.object({ id: MachineIdText, name: z.string() });
const LeftJob = z.object({ machine: z.string(), jobId: z.string(), name: z.string().nullable() });
export type LeftJob = z.infer<typeof LeftJob>;

export const list = operation({
  route: "GET /v1/machines",
  summary: "The machines known here, and the guests that may drive this one",
  needs: "owner",
  machines: () => [],
  output: z.object({ machines: z.array(Machine), guests: z.array(Guest), warnings: z.array(z.string()) }),
  tool: {
    name: "machines_list",
    family: "machines",
    effect: "reads",
    description:
      "List the user's machines. Call this first: it gives each one's name, platform (which decides the shell and " +
      "the form of paths), GPUs and whether it is reachable now. It answers at once, from what is already known.",
  },
});

export const get = operation({
  route: "GET /v1/machines/:machine",
  summary: "One machine",
  needs: "owner",
  machines: ({ machine }) => [machine],
  input: { machine: MachineRef },
  output: Machine,
});

export const select = operation({
  route: "GET /v1/selection",
  summary: "The machines that a name, a list, @TAG or @all stands for",
  needs: "owner",
  machines: ({ machines }) => selectorParts(machines).filter((part) => !part.startsWith("@")),
  input: { machines: Selector },
  output: z.object({
    machines: z.array(Named.extend({ destination: z.string().describe("Names it in a request: [USER@]ID") })),
  }),
});

export const setTags = operation({
  route: "PATCH /v1/machines/:machine/tags",
  summary: "Add tags to a machine of the fleet, or remove them",
  needs: "owner",
  input: { machine: MachineRef, add: TagList.optional(), remove: TagList.optional() },
  output: Named.extend({ tags: z.array(z.string()) }),
});

export const rename = operation({
  route: "PATCH /v1/machines/:machine",
  summary: "Rename a machine",
  needs: "owner",
  input: { machine: MachineRef, name: z.string().max(256) },
  output: Named,
});

export const remove = operation({
  route: "DELETE /v1/machines/:machine",
  summary: "Remove a machine from the fleet for good, or end temporary trust",
  needs: "owner",
  input: {
    machine: MachineRef,
    withAdmitted: z.boolean().optional(),
    dryRun: z.boolean().optional().describe("Only say who would go"),
  },
  output: z.object({
    dryRun: z
      .boolean()
      .describe("Nothing was changed. Then notYetTold has those offline, and jobsLeftRunning only this machine's"),
    removed: z.array(Named),
    temporary: z.boolean(),
    admitted: z.array(Named).describe("Machines that the removed ones admitted, and that stay"),
    notYetTold: z.array(Named),
    jobsLeftRunning: z.array(LeftJob),
  }),
});

export const setAccess = operation({
  route: "PATCH /v1/access/:machine",
  summary: "Set what a peer may do on this machine",
  needs: "owner",
  input: { machine: MachineRef, capabilities: CapabilityList.optional(), blocked: z.boolean().optional() },
  output: Named.extend({
    capabilities: CapabilityList,
    blocked: z.boolean(),
    jobsLeftRunning: z.array(LeftJob),
    warnings: z.array(z.string()),
  }),
});

export const leave = operation({
  route: "POST /v1/leave",
  summary: "Leave the fleet and start afresh with a new key",
  needs: "owner",
  input: { copy: z.boolean().optional().describe("This state folder is a copy: leave the original in the fleet") },
  output: Named.extend({ formerName: z.string(), told: z.array(Named), notYetTold: z.array(Named) }),
});
