import type { MachineRouteSpec, RouteSpec } from "./spec.js";

export const screenRoutes = {} as const satisfies Record<string, MachineRouteSpec>;

export const screenLocalRoutes = {} as const satisfies Record<string, RouteSpec>;
