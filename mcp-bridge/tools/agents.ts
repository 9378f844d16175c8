import { z } from "zod";
import { WATCHED_KINDS } from "../../daemon/features/agents/limits.js";
import { AGENT_MANUAL } from "../agent-manual.js";
import { Watches } from "../agent-watches.js";
import { MachineArgument, type Toolbox } from "../toolbox.js";

const Watched = z.array(z.enum(WATCHED_KINDS));

export function addAgentTools(toolbox: Toolbox): void {
  const watches = new Watches(toolbox);

  toolbox.addPrompt("agent_manual", "How to use helper agents, their caps and what is kept", AGENT_MANUAL);

  toolbox.add("agent_session_watch", {
    description:
      "Get a helper's new events as log notifications, best effort, until it stops. Many clients do not show those, so " +
      "each call also returns the latest since the call before. To be sure of an event, use agent_session_read.",
    effect: "reads",
    input: {
      machine_id: MachineArgument,
      session_id: z.string().min(1),
      on: Watched.optional().meta({ default: ["end"], description: "The kinds to watch" }),
      off: z.union([z.boolean(), Watched]).optional().describe("true to stop watching, or the kinds to drop"),
    },
    run: ({ machine_id, session_id, on, off }, { signal }) => watches.set(machine_id, session_id, { on, off }, signal),
  });
}
