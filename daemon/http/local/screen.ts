import type { FastifyInstance } from "fastify";
import type { Fleet } from "../../fleet/fleet.js";
import type { Services } from "../../services/services.js";

export function mountScreenSwitch(_app: FastifyInstance, _services: Services, _fleet: Fleet): void {}
