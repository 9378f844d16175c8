/** How an operation is declared. Its route, OpenAPI entry, authorization, audit action and MCP tool all follow. */
import { z } from "zod";
import type { Capability } from "../base/capabilities.js";

/**
 * Who may call an operation. Beside the capabilities:
 * - `owner`: a client on this machine. Peers cannot reach the route at all.
 * - `files`: a peer with either files.read or files.write. `alsoNeeds` says which one the work takes.
 * - `driver`: any peer that may drive this machine.
 * - `member`: a member of the fleet that may drive this machine, and no guest.
 * - `fleet`: any machine in the roster.
 * - `anyone`: strangers too.
 */
export type Need = Capability | "owner" | "files" | "driver" | "member" | "fleet" | "anyone";

/** One kind of frame on an operation's stream. */
export interface Frame {
  type: number;
  from: "client" | "server";
  summary: string;
  /** Absent for a frame of plain bytes, or an empty message. */
  message?: z.ZodType;
}

export const TOOL_FAMILIES = [
  "machines",
  "commands",
  "terminals",
  "jobs",
  "files",
  "forward",
  "screen",
  "agents",
] as const;
export type ToolFamily = (typeof TOOL_FAMILIES)[number];

/** An MCP tool that makes one call. Its arguments are the input's fields in snake_case, and `machine_id`. */
export interface Tool<Input extends z.ZodObject = z.ZodObject> {
  name: string;
  family: ToolFamily;
  /** The most that a call can do. */
  effect: "reads" | "adds" | "destroys";
  description: string;
  /** Fields that the tool does not offer. */
  omit?: (keyof Input["shape"] & string)[];
  /** Arguments that are not named after their fields. */
  rename?: { [Field in keyof Input["shape"]]?: string };
  /** Arguments that differ from their fields, for example by a default. */
  override?: { [Field in keyof Input["shape"]]?: z.ZodType };
  /** Fields that the tool always sends. */
  fixed?: Partial<z.input<Input>>;
  /** Finds the machine from the input, so that the tool needs no `machine_id`. */
  machineOf?(input: z.output<Input>): string;
}

interface Options<Input extends z.ZodObject> {
  summary: string;
  /** The action in the audit trail. Every operation that a peer can reach has one. */
  audit?: string;
  /** Fields of the input that go in the audit entry, even when the input is refused. */
  auditedFields?: string[];
  /** Housekeeping between daemons, which is audited only when it is refused. */
  isRoutine?: true;
  /** Callers repeat it to follow one job, terminal or helper, so a run of calls is one audit entry. */
  isPolled?: true;
  /** The same, but only when the web page calls it, to keep a list up to date. */
  isPolledByPage?: true;
  /** Capabilities that this input needs on top of `needs`. */
  alsoNeeds?(input: z.output<Input>): Capability[];
  /**
   * Opens it to a guest that is confined to a folder or a port, if that guest has the capability.
   * - `folder`: the handler keeps every call on a path inside `caller.folder`.
   * - `port`: only when the input's `host` and `port` are the guest's.
   * - `harmless`: it touches no file and no port.
   */
  confinedGuests?: "folder" | "port" | "harmless";
  /** The machines that an `owner` operation acts on. Without this, a scoped token may not call it. */
  machines?(input: z.output<Input>): string[];
  /** The name under which a peer's hello lists this operation, if release 0.3.0 lacks it. */
  feature?: string;
  /** The same for single fields of the input. */
  fieldFeatures?: { [Field in keyof Input["shape"]]?: string };
  /** In bytes, where the server's own limit does not suit. */
  bodyLimit?: number;
  /** The body reaches the handler as a stream, and the input is in the query. */
  rawBody?: true;
  /** Answers a Range header with 206. */
  ranges?: true;
  /** The request upgrades to a stream of these frames, or of plain bytes. */
  stream?: Frame[] | "bytes";
  /** A client that ends its half of the frames is still there. On other framed streams it has gone. */
  halfCloses?: true;
  /** How long its stream waits for a lost link unless the caller says otherwise. Without this it ends with the link. */
  reconnectSec?: number;
  /** How long the target holds its detached stream, where that is less than usual. */
  holdSec?: number;
  tool?: Tool<Input>;
}

export interface Operation<
  Route extends string = string,
  Needs extends Need = Need,
  Input extends z.ZodObject = z.ZodObject,
  Output extends z.ZodType = z.ZodType,
> extends Options<Input> {
  /** A method and a path. Clients reach a machine's `/v1/REST` as `/v1/machines/:machine/REST`. */
  route: Route;
  needs: Needs;
  /** The path's parameters, and the fields of the JSON body (POST, PATCH) or of the query. */
  input: Input;
  /** Absent when the reply is not one JSON document. */
  output?: Output;
}

type InputSchema<Given> = Given extends z.ZodObject
  ? Given
  : Given extends z.ZodRawShape
    ? z.ZodObject<Given, z.core.$strict>
    : never;

/** An `input` of plain fields refuses unknown ones. */
export function operation<
  const Route extends string,
  const Needs extends Need,
  Given extends z.ZodObject | z.ZodRawShape = Record<never, never>,
  Output extends z.ZodType = z.ZodUnknown,
>(
  declaration: { route: Route; needs: Needs; input?: Given; output?: Output } & Options<NoInfer<InputSchema<Given>>>,
): Operation<Route, Needs, InputSchema<Given>, Output> {
  const { input = {} } = declaration;
  const schema = input instanceof z.ZodObject ? input : z.strictObject(input);
  return { ...declaration, input: schema as InputSchema<Given> };
}

/** What a caller sends. */
export type Input<Op extends Operation> = z.input<Op["input"]>;
/** What a handler gets. */
export type Parsed<Op extends Operation> = z.output<Op["input"]>;
export type Output<Op extends Operation> = z.output<NonNullable<Op["output"]>>;

/** The operations among a module's exports. */
export type OperationsIn<Module> = Module extends unknown ? Extract<Module[keyof Module], { route: string }> : never;

export function operationsIn(module: object): Operation[] {
  return Object.values(module).filter((value): value is Operation => value instanceof Object && "route" in value);
}

/** Whether clients reach it on any machine, under `/v1/machines/:machine`. */
export function isMachineOperation({ route, needs }: Operation): boolean {
  return needs !== "owner" && route.includes(" /v1/");
}

/** The route as a client of the loopback server writes it; undefined for one that only daemons use. */
export function clientRoute(operation: Operation): string | undefined {
  if (operation.needs === "owner") return operation.route;
  return isMachineOperation(operation) ? operation.route.replace(" /v1", " /v1/machines/:machine") : undefined;
}

/** Whether a route, such as `GET /v1/jobs/:job`, fits a request's path, whatever its method. */
export function fitsPath(route: string, path: string): boolean {
  const pattern = route.slice(route.indexOf(" ") + 1).split("/");
  const parts = path.split("/");
  const fits = (part: string, index: number): boolean =>
    part.startsWith(":") ? parts[index] !== "" : part === parts[index];
  return parts.length === pattern.length && pattern.every(fits);
}
