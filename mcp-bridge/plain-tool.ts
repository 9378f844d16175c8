/** Makes a tool from an operation's declaration. */
import type { z } from "zod";
import { snakeCase } from "../daemon/base/text.js";
import type { Route } from "../daemon/client/client.js";
import { isMachineOperation, type Operation, type Tool } from "../daemon/rpc/operation.js";
import { MachineArgument, type Toolbox } from "./toolbox.js";

export function addPlainTool(toolbox: Toolbox, operation: Operation, tool: Tool): void {
  const { omit = [], fixed = {}, override = {} } = tool;
  const fields = Object.keys(operation.input.shape).filter((field) => !omit.includes(field) && !(field in fixed));
  const isOnMachine = isMachineOperation(operation);

  const input: Record<string, z.ZodType> = isOnMachine && !tool.machineOf ? { machine_id: MachineArgument } : {};
  for (const field of fields) {
    const declared = field === "machine" ? MachineArgument : (operation.input.shape[field] as z.ZodType);
    input[argumentName(operation, tool, field)] = override[field] ?? declared;
  }

  toolbox.add(tool.name, {
    description: tool.description,
    effect: tool.effect,
    input,
    async run(given, { signal }) {
      const values = Object.fromEntries(fields.map((field) => [field, given[argumentName(operation, tool, field)]]));
      const machine = isOnMachine ? (tool.machineOf?.(values) ?? String(given.machine_id)) : undefined;
      // The route is known only at run time, so the daemon checks the input and the compiler cannot.
      const route = operation.route as Route;
      return (await toolbox.client.call(route, { ...values, ...fixed }, { machine, signal } as never)) as object;
    },
  });
}

/** A parameter of the path is an id: `:job` is `job_id`. */
function argumentName({ route }: Operation, { rename }: Tool, field: string): string {
  return rename?.[field] ?? (route.split("/").includes(`:${field}`) ? `${field}_id` : snakeCase(field));
}
