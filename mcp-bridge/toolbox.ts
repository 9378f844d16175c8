import { setMaxListeners } from "node:events";
import {
  CLIENT_INFO_META_KEY,
  type CallToolResult,
  type Implementation,
  type McpServer,
  type ToolAnnotations,
} from "@modelcontextprotocol/server";
import { z } from "zod";
import { MeshError } from "../daemon/base/errors.js";
import { View } from "../daemon/base/schemas.js";
import { printable, snakeCase } from "../daemon/base/text.js";
import { parseInput, renameFields } from "../daemon/base/validate.js";
import type { DaemonClient } from "../daemon/client/client.js";
import { mcpClientName } from "../daemon/base/client-name.js";

/** Under the 60 s after which several clients give up. */
const CALL_DEADLINE_MS = 49_500;

export const MachineArgument = z.string().min(1).describe('A name or id from machines_list, or "local"');

const HIDDEN_KEYWORDS = ["pattern", "minLength", "maxLength", "minItems", "propertyNames", "exclusiveMinimum"];

const HINTS = {
  reads: { readOnlyHint: true, destructiveHint: false },
  adds: { readOnlyHint: false, destructiveHint: false },
  destroys: { readOnlyHint: false, destructiveHint: true },
} as const satisfies Record<string, ToolAnnotations>;

export interface Tool<Shape extends z.ZodRawShape> {
  description: string;
  /** The most that it can do. */
  effect: keyof typeof HINTS;
  input: Shape;
  run(input: z.output<z.ZodObject<Shape>>, call: ToolCall): Promise<object>;
}

export interface ToolCall {
  /** Aborts when the agent cancels (with the reason "cancelled"), or the call's time is up. */
  signal: AbortSignal;
  /** Tells a client that asked for progress. */
  progress: (done: number, total?: number) => Promise<void>;
}

/** A result that is not JSON. Give it a structured form only where that was released: some clients show it in place of an image. */
export class Content {
  constructor(
    readonly blocks: CallToolResult["content"],
    readonly structured?: Record<string, unknown>,
  ) {}
}

/** Gives every tool strict arguments, a deadline, and one shape of result and of error. */
export class Toolbox {
  /** Aborts when the agent's client has gone. Work that outlasts its call must end then, or the bridge would stay. */
  readonly closed: AbortSignal;

  constructor(
    private readonly server: McpServer,
    readonly client: DaemonClient,
    /** "text" suits a model, and "raw" a program that was written against the released results. */
    readonly view: View,
  ) {
    const controller = new AbortController();
    this.closed = controller.signal;
    setMaxListeners(0, this.closed);
    server.server.onclose = () => controller.abort();
  }

  addPrompt(name: string, description: string, text: string): void {
    this.server.registerPrompt(name, { description }, () => ({
      messages: [{ role: "user", content: { type: "text", text } }],
    }));
  }

  /** Best effort: a client may not listen, or may have gone. */
  async notify(logger: string, data: object): Promise<void> {
    await this.server.sendLoggingMessage({ level: "info", logger, data }).catch(() => {});
  }

  add<Shape extends z.ZodRawShape>(name: string, tool: Tool<Shape>): void {
    const schema = z.strictObject(tool.input);
    const argumentFor = (field: string): string | undefined => {
      const name = snakeCase(field);
      return [name, name.replace(/s$/, "")].find((argument) => Object.hasOwn(tool.input, argument));
    };
    // The SDK would refuse bad arguments in words of its own, so it is given the schema only to show.
    const jsonSchema = { input: () => shownSchema(schema), output: () => shownSchema(schema) };
    const inputSchema = {
      "~standard": { ...schema["~standard"], jsonSchema, validate: (value: unknown) => ({ value }) },
    };
    const config = { description: tool.description, inputSchema, annotations: HINTS[tool.effect] };
    this.server.registerTool(name, config, async (input, { mcpReq }): Promise<CallToolResult> => {
      this.client.name = mcpClientName(this.#clientName(mcpReq.envelope));
      const controller = new AbortController();
      const deadline = setTimeout(() => controller.abort(), CALL_DEADLINE_MS);
      mcpReq.signal.addEventListener("abort", () => controller.abort("cancelled"), { once: true });
      let reported = -1;
      const progress = async (done: number, total?: number): Promise<void> => {
        const progressToken = mcpReq._meta?.progressToken;
        // The protocol lets progress only rise.
        if (progressToken === undefined || done <= reported) return;
        reported = done;
        await mcpReq.notify({ method: "notifications/progress", params: { progressToken, progress: done, total } });
      };
      try {
        const result = await tool.run(parseInput(schema, input), { signal: controller.signal, progress });
        if (result instanceof Content) return { content: result.blocks, structuredContent: result.structured };
        return { content: [{ type: "text", text: JSON.stringify(result) }], structuredContent: { ...result } };
      } catch (error) {
        const late = new MeshError("link_lost", `No answer came within ${CALL_DEADLINE_MS / 1000} s.`);
        const { code, message, suggestion } = controller.signal.aborted
          ? late
          : renameFields(MeshError.from(error), argumentFor);
        const hasUnknown = Object.keys(input ?? {}).some((argument) => !Object.hasOwn(tool.input, argument));
        const advice = hasUnknown ? `${name} takes: ${Object.keys(tool.input).join(", ") || "nothing"}.` : suggestion;
        const text = `ERROR ${code}: ${printable(message)}\nSuggestion: ${printable(advice)}`;
        return { isError: true, content: [{ type: "text", text }] };
      } finally {
        clearTimeout(deadline);
      }
    });
  }

  /** Since the protocol's revision 2026-07-28 the name comes with each request, and not in a handshake. */
  #clientName(envelope: { [CLIENT_INFO_META_KEY]?: Implementation } | undefined): string {
    return (envelope?.[CLIENT_INFO_META_KEY] ?? this.server.server.getClientVersion())?.name ?? "";
  }
}

/** The argument that overrides the bridge's own view. */
export function viewArgument({ view }: Toolbox): z.ZodDefault<typeof View> {
  return View.default(view).describe("text drops escape codes, and keeps a redrawn line's last state");
}

/** Bounds that would cost every agent context and guide none are enforced but not shown. So is what Gemini refuses. */
function shownSchema(schema: z.ZodType): Record<string, unknown> {
  const shown = z.toJSONSchema(schema, {
    io: "input",
    override({ jsonSchema }) {
      if (typeof jsonSchema.exclusiveMinimum === "number") jsonSchema.minimum = jsonSchema.exclusiveMinimum;
      if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum;
      if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum;
      for (const keyword of HIDDEN_KEYWORDS) delete jsonSchema[keyword];
    },
  });
  // MCP's default dialect is the one that this names.
  delete shown.$schema;
  return shown;
}
