import type { Socket } from "node:net";
import type { FastifyInstance } from "fastify";
import { ignore } from "../../../base/async.js";
import { messageFrame } from "../../../base/frames.js";
import type { Fleet } from "../../../fleet/fleet.js";
import { acceptStream, callerGone, route } from "../../../rpc/http-server.js";
import type { Machines } from "../../../rpc/machine-client.js";
import type { Services } from "../../../services/services.js";
import { ForwardFrame } from "../api.js";
import { readControl, tell } from "../control.js";
import { join } from "../join.js";
import { refuseApiPort } from "../sockets.js";
import { Forwards } from "./forwards.js";
import { HERE, type Remote } from "./route.js";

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
