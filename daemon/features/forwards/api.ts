import { z } from "zod";
import type { Capability } from "../../base/capabilities.js";
import { RECONNECT_SEC } from "../../base/limits.js";
import { Failure, MachineIdText, MachineRef, ReconnectSec, SystemText, Time } from "../../base/schemas.js";
import { operation, type Frame } from "../../rpc/operation.js";
import { ForwardFrame } from "./frames.js";

const Port = z.int().min(1).max(65_535);
const PortOrAny = z.int().min(0).max(65_535);
const Host = z.string().regex(/^[\w.:%-]{1,253}$/, "is not a host's name or address");
const Bind = z.union([z.ipv4(), z.ipv6()], "is not an IP address, such as 0.0.0.0");
const Secret = z.string().regex(/^[0-9a-f]{32}$/);

export const Ready = z.object({ port: Port });
export const Arrival = z.object({ connection: Secret });
const Announcement = Arrival.extend({ fromPort: Port.optional() });

export const OpenForward = z.strictObject({
  machine: MachineRef,
  port: PortOrAny.describe("The port on that machine: the destination, or in reverse the listener (0 is any)"),
  localPort: PortOrAny.optional().describe("The port here: the listener (0 is any), or in reverse the destination"),
  host: Host.optional().describe("The destination's host, as the side that connects sees it; localhost by default"),
  reverse: z.boolean().optional().describe("Listen on that machine, and connect from this one"),
  bind: Bind.optional().describe("The listener's address; 127.0.0.1 by default"),
  reconnectSec: ReconnectSec.optional(),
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
  kept: z.boolean().optional().describe("It is stored, and returns when the daemon starts"),
  connections: z.int(),
  lastError: Failure.nullable().describe("Why the latest connection failed, or why the forward ended"),
  createdAt: Time,
});

export type OpenForward = z.infer<typeof OpenForward>;
export type Forward = z.infer<typeof Forward>;

const destination = { host: Host.optional(), port: Port };

/** A reverse forward exposes a port of this machine to the other, so it acts on both. */
const machinesOf = ({ machine, reverse }: OpenForward): string[] => (reverse ? [machine, "local"] : [machine]);

export const open = operation({
  route: "POST /v1/forwards",
  summary: "Open a forward that lasts until it is closed or, unless it is kept, the daemon stops",
  needs: "owner",
  machines: machinesOf,
  input: OpenForward.extend({ keep: z.boolean().optional().describe("Open it again whenever the daemon starts") }),
  output: Forward,
});

export const list = operation({
  route: "GET /v1/forwards",
  summary: "The forwards opened from this machine",
  needs: "owner",
  machines: () => [],
  output: z.object({ forwards: z.array(Forward) }),
});

export const close = operation({
  route: "DELETE /v1/forwards/:forward",
  summary: "Close a forward and reset its connections",
  needs: "owner",
  machines: () => [],
  input: { forward: z.string().min(1).max(64) },
  output: Forward,
});

export const openAttached = operation({
  route: "GET /v1/forwards/stream",
  summary: "Open a forward that lasts as long as this stream, which reports its changes",
  needs: "owner",
  machines: machinesOf,
  input: OpenForward,
  stream: [{ type: ForwardFrame.state, from: "server", summary: "The forward, at each change", message: Forward }],
});

export const pipe = operation({
  route: "GET /v1/forwards/pipe",
  summary: "One TCP connection from a machine, as raw bytes; it is reset if it is cut",
  needs: "owner",
  machines: ({ machine }) => [machine],
  input: { ...destination, machine: MachineRef, reconnectSec: ReconnectSec.optional() },
  stream: "bytes",
});

export const connect = operation({
  route: "GET /v1/ports/connect",
  summary: "One TCP connection from the machine, as raw bytes",
  needs: "forward",
  confinedGuests: "port",
  audit: "forward.connect",
  reconnectSec: RECONNECT_SEC.connection,
  input: destination,
  stream: "bytes",
});

export const hold = operation({
  route: "GET /v1/ports/hold",
  summary: "A forward's control stream: it lasts as long as the right to forward to this port",
  needs: "forward",
  confinedGuests: "port",
  audit: "forward.open",
  reconnectSec: RECONNECT_SEC.connection,
  input: destination,
  stream: [{ type: ForwardFrame.ready, from: "server", summary: "The port may be used", message: Ready }],
});

const ListenerKey = Secret.describe("Replaces the caller's earlier listener with the same key");
const ARRIVAL_FRAMES: Frame[] = [
  { type: ForwardFrame.arrived, from: "server", summary: "A connection is waiting", message: Announcement },
  { type: ForwardFrame.declined, from: "client", summary: "Reset that connection", message: Arrival },
];

export const listen = operation({
  route: "GET /v1/ports/listen",
  summary: "A reverse forward's control stream: the machine listens, and announces each connection",
  needs: "forward",
  audit: "forward.listen",
  reconnectSec: RECONNECT_SEC.connection,
  input: {
    bind: Bind,
    port: PortOrAny,
    key: ListenerKey,
  },
  stream: [{ type: ForwardFrame.ready, from: "server", summary: "It is listening", message: Ready }, ...ARRIVAL_FRAMES],
});

export const accept = operation({
  route: "GET /v1/ports/accept/:connection",
  summary: "An announced connection, as raw bytes",
  needs: "forward",
  audit: "forward.accept",
  reconnectSec: RECONNECT_SEC.connection,
  input: Arrival.shape,
  stream: "bytes",
});

const SocketPath = SystemText.min(1).max(4096);

/** Docker's socket or the session bus runs any command for whoever connects, and a listener can pose as either. */
const socketsAlsoNeed = (): Capability[] => ["exec"];

export const connectSocket = operation({
  route: "GET /v1/sockets/connect",
  summary: "One connection to a Unix socket on the machine, as raw bytes. It also needs exec",
  needs: "forward",
  alsoNeeds: socketsAlsoNeed,
  audit: "forward.connect",
  reconnectSec: RECONNECT_SEC.connection,
  feature: "unix-sockets",
  input: { path: SocketPath },
  stream: "bytes",
});

export const listenOnSocket = operation({
  route: "GET /v1/sockets/listen",
  summary: "A reverse forward's control stream, for a new Unix socket on the machine. It also needs exec",
  needs: "forward",
  alsoNeeds: socketsAlsoNeed,
  audit: "forward.listen",
  reconnectSec: RECONNECT_SEC.connection,
  feature: "unix-sockets",
  input: { path: SocketPath, key: ListenerKey },
  stream: [{ type: ForwardFrame.ready, from: "server", summary: "It is listening" }, ...ARRIVAL_FRAMES],
});
