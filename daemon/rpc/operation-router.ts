import type { Gate } from "./gate.js";
import type { LoopbackServer } from "./loopback/server.js";
import type { Operation } from "./operation.js";
import type { Handler, Router } from "./router.js";

/** Collects the features' handlers, and puts each operation on the server that its declaration calls for. */
export class OperationRouter implements Router {
  readonly #handlers = new Map<Operation, unknown>();

  serve<Op extends Operation>(operation: Op, handler: Handler<Op>): void {
    this.#handlers.set(operation, handler);
  }

  /** Throws unless exactly these operations have handlers. */
  mount(operations: readonly Operation[], { gate, loopback }: { gate: Gate; loopback: LoopbackServer }): void {
    for (const operation of new Set([...operations, ...this.#handlers.keys()])) {
      const handler = this.#handlers.get(operation);
      if (!handler) throw new Error(`${operation.route} has no handler`);
      if (!operations.includes(operation)) throw new Error(`${operation.route} is not in operations.ts`);
      // `serve` has checked the handler's types against this very operation.
      (operation.needs === "owner" ? loopback : gate).serve(operation, handler as never);
    }
  }
}
