import type { Socket } from "node:net";
import type { FastifyInstance } from "fastify";
import { messageFrame } from "../../api/frames.js";
import { ForwardFrame } from "../../api/routes/forwards.js";
import { ignore } from "../../async.js";
import type { Fleet } from "../../fleet/fleet.js";
import { Forwards } from "../../forwards/forwards.js";
import { HERE, type Remote } from "../../forwards/route.js";
import { readControl, tell } from "../../services/forward/control.js";
import { join } from "../../services/forward/join.js";
import { refuseApiPort } from "../../services/forward/sockets.js";
import type { Services } from "../../services/services.js";
import { acceptStream, callerGone, route } from "../app.js";
import type { Machines } from "./machines.js";

export function mountForwards(app: FastifyInstance, machines: Machines, fleet: Fleet, services: Services): void {
  const forwards = new Forwards(services);
  const remote = (typed: string): Remote => {
    const machine = machines.resolve(typed);
    return {
      id: machine.id,
      name: machine.name,
      isLocal: machine.id === fleet.trust.id,
      stream: (key, input, signal) => machines.stream(machine, key, input, signal),
    };
  };

  route(app, "POST /v1/forwards", async ({ body, reply }) =>
    (await forwards.open(remote(body.machine), body, callerGone(reply))).describe(),
  );
  route(app, "GET /v1/forwards", () => ({ forwards: forwards.list() }));
  route(app, "DELETE /v1/forwards/:forward", ({ params }) => forwards.close(params.forward));

  route(app, "GET /v1/forwards/stream", async ({ query, request, reply }) => {
    const forwarder = await forwards.open(remote(query.machine), query, callerGone(reply));
    try {
      const holder = acceptStream(request, reply);
      holder.once("close", () => forwarder.close());
      readControl(holder, ignore);
      tell(holder, ForwardFrame.state, forwarder.describe());
      forwarder.on("changed", (state) => {
        if (state.status === "closed") holder.end(messageFrame(ForwardFrame.state, state));
        else tell(holder, ForwardFrame.state, state);
      });
      // It may have hung up while the forward was opening.
      if (holder.destroyed || holder.readableEnded) holder.destroy();
    } catch (error) {
      forwarder.close();
      throw error;
    }
  });

  // The general proxy would end a stream that was cut as if it were whole.
  route(app, "GET /v1/forwards/pipe", async ({ query: { machine, ...query }, request, reply }) => {
    refuseApiPort(query.port, services.apiPort, HERE);
    const stream = await remote(machine).stream("GET /v1/ports/connect", { query }, callerGone(reply));
    try {
      join(acceptStream(request, reply) as Socket, stream);
    } catch (error) {
      stream.destroy();
      throw error;
    }
  });
}
