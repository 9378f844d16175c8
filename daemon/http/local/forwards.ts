import type { FastifyInstance } from "fastify";
import type { Fleet } from "../../fleet/fleet.js";
import type { Machines } from "./machines.js";

export function mountForwards(
  _app: FastifyInstance,
  _machines: Machines,
  _fleet: Fleet,
  _apiPort: () => number,
): void {}
