import type { MachineRouteSpec } from "./spec.js";

export const fileRoutes = {} as const satisfies Record<string, MachineRouteSpec>;
