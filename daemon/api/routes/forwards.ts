import type { MachineRouteSpec, RouteSpec } from "./spec.js";

export const forwardRoutes = {} as const satisfies Record<string, MachineRouteSpec>;

export const forwardLocalRoutes = {} as const satisfies Record<string, RouteSpec>;
