import { z } from "zod";
import { MachineIdText, MachineParams, QueryCount, QueryFlag, Time } from "../../base/schemas.js";
import type { MachineRouteSpec, RouteSpec } from "../../base/schemas.js";

/** On a forward's control stream, and (`state`) on the stream of the client that holds it. */
export const ForwardFrame = { state: 16, ready: 17, arrived: 18, declined: 19 } as const;
export const MAX_CONTROL_BYTES = 1024;
/** For one forward. A link has 1,024 streams in all. */
export const MAX_CONNECTIONS = 256;

const Port = z.int().min(1).max(65_535);
const PortOrAny = z.int().min(0).max(65_535);
const Host = z.string().regex(/^[\w.:%-]{1,253}$/, "is not a host's name or address");
const Bind = z.union([z.ipv4(), z.ipv6()], "is not an IP address, such as 0.0.0.0");
const Secret = z.string().regex(/^[0-9a-f]{32}$/);

export const Ready = z.object({ port: Port });
export const Arrival = z.object({ connection: Secret });

export const OpenForward = z.strictObject({
  machine: MachineParams.shape.machine,
  port: PortOrAny.describe("The port on that machine: the destination, or in reverse the listener (0 is any)"),
  localPort: PortOrAny.optional().describe("The port here: the listener (0 is any), or in reverse the destination"),
  host: Host.optional().describe("The destination's host, as the side that connects sees it; localhost by default"),
  reverse: z.boolean().optional().describe("Listen on that machine, and connect from this one"),
  bind: Bind.optional().describe("The listener's address; 127.0.0.1 by default"),
});

export const Forward = z.object({
  id: z.string(),
  machineId: MachineIdText,
  machine: z.string(),
  reverse: z.boolean(),
  host: z.string(),
  port: z.int(),
  localPort: z.int(),
  bind: z.string(),
  listen: z.string().describe("ADDRESS:PORT to connect to: here, or in reverse on that machine"),
  destination: z.string(),
  status: z.enum(["open", "reconnecting", "closed"]),
  connections: z.int(),
  lastError: z
    .object({ code: z.string(), message: z.string(), suggestion: z.string() })
    .nullable()
    .describe("Why the latest connection failed, or why the forward ended"),
  createdAt: Time,
});

export type OpenForward = z.infer<typeof OpenForward>;
export type Forward = z.infer<typeof Forward>;

const Destination = z.strictObject({ host: Host.optional(), port: QueryCount.pipe(Port) });
const needs = "forward";

export const forwardRoutes = {
  "GET /v1/ports/connect": {
    summary: "One TCP connection from the machine, as raw bytes",
    needs,
    action: "forward.connect",
    query: Destination,
    stream: true,
  },
  "GET /v1/ports/hold": {
    summary: "A forward's control stream: it lasts as long as the right to forward to this port",
    needs,
    action: "forward.open",
    query: Destination,
    stream: true,
  },
  "GET /v1/ports/listen": {
    summary: "A reverse forward's control stream: the machine listens, and announces each connection",
    needs,
    action: "forward.listen",
    query: z.strictObject({
      bind: Bind,
      port: QueryCount.pipe(PortOrAny),
      key: Secret.describe("Replaces the caller's earlier listener with the same key"),
    }),
    stream: true,
  },
  "GET /v1/ports/accept/:connection": {
    summary: "An announced connection, as raw bytes",
    needs,
    action: "forward.accept",
    params: z.strictObject(Arrival.shape),
    stream: true,
  },
} as const satisfies Record<string, MachineRouteSpec>;

export const forwardLocalRoutes = {
  "POST /v1/forwards": {
    summary: "Open a forward that lasts until it is closed or the daemon stops",
    body: OpenForward,
    reply: Forward,
  },
  "GET /v1/forwards": {
    summary: "The forwards opened from this machine",
    reply: z.object({ forwards: z.array(Forward) }),
  },
  "DELETE /v1/forwards/:forward": {
    summary: "Close a forward and reset its connections",
    params: z.strictObject({ forward: z.string().min(1).max(64) }),
    reply: Forward,
  },
  "GET /v1/forwards/stream": {
    summary: "Open a forward that lasts as long as this stream, which reports its changes",
    query: OpenForward.extend({
      port: QueryCount.pipe(PortOrAny),
      localPort: QueryCount.pipe(PortOrAny).optional(),
      reverse: QueryFlag.optional(),
    }),
    stream: true,
  },
  "GET /v1/forwards/pipe": {
    summary: "One TCP connection from a machine, as raw bytes; it is reset if it is cut",
    query: Destination.extend(MachineParams.shape),
    stream: true,
  },
} as const satisfies Record<string, RouteSpec>;
