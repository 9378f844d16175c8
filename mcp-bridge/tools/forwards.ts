import { z } from "zod";
import { MeshError } from "../../daemon/base/errors.js";
import { MachineArgument, type Toolbox } from "../toolbox.js";

const Port = z.int().min(0).max(65_535);

export function addForwardTools(toolbox: Toolbox): void {
  const { client } = toolbox;

  toolbox.add("port_forward", {
    description:
      "Make a TCP port of another machine (a notebook, a dev server) reachable on this machine's loopback, at the " +
      "address returned as listen. With reverse, that machine listens on its loopback at port, and connections reach " +
      'local_port here. It lasts until closed or the daemon stops. action "list" shows the forwards, with lastError ' +
      'saying why a connection failed; action "close" ends the one with forward_id.',
    effect: "destroys",
    input: {
      action: z.enum(["open", "list", "close"]).optional().describe("open by default"),
      machine_id: MachineArgument.optional(),
      port: Port.optional().describe("The port on that machine"),
      host: z.string().optional().describe("The destination, as the side that connects sees it; localhost by default"),
      local_port: Port.optional().describe("The port here. By default the same as port, or a free one if that is busy"),
      reverse: z.boolean().optional(),
      forward_id: z.string().min(1).optional().describe("The id to close"),
    },
    run({ action = "open", machine_id: machine, port, host, local_port, reverse, forward_id }, { signal }) {
      if (action === "list") return client.call("GET /v1/forwards", {}, { signal });
      if (action === "close") {
        if (forward_id === undefined) throw missing("Closing a forward takes forward_id.");
        return client.call("DELETE /v1/forwards/:forward", { forward: forward_id }, { signal });
      }
      if (machine === undefined || port === undefined) throw missing("Opening a forward takes machine_id and port.");
      const body = { machine, port, host, localPort: local_port, reverse };
      return client.call("POST /v1/forwards", body, { signal });
    },
  });
}

function missing(message: string): MeshError {
  return new MeshError("invalid_argument", message, { suggestion: 'Add it. action "list" shows the open forwards.' });
}
