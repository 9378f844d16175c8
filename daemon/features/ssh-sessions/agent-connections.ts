/** Carries connections to the caller's SSH agent inside a session's stream. Both ends use it. */
import { PassThrough, type Duplex } from "node:stream";
import { ignore } from "../../base/async.js";
import { MeshError } from "../../base/errors.js";
import { messageFrame, parseMessage } from "../../base/frames.js";
import { SessionFrame } from "./frames.js";

export const MAX_AGENT_CONNECTIONS = 64;
/** Twice the agent protocol's largest message. A client waits for each answer, so only a broken one gets this far. */
const MAX_BACKLOG_BYTES = 512 * 1024;

export interface AgentMessage {
  id: number;
  /** In base64. */
  data?: string;
}

export function readAgentMessage(payload: Buffer): AgentMessage {
  const { id, data = "" } = (parseMessage(payload) ?? {}) as Record<string, unknown>;
  if (typeof id === "number" && typeof data === "string") return { id, data };
  throw new MeshError("bad_reply", "A message about the agent names no connection.");
}

export class AgentConnections {
  /** What the other side has sent on each connection, on its way to the socket. */
  readonly #incoming = new Map<number, PassThrough>();
  readonly #paused = new Set<Duplex>();

  constructor(private readonly stream: Duplex) {
    stream.on("drain", () => {
      for (const socket of this.#paused) socket.resume();
      this.#paused.clear();
    });
  }

  /** Joins connection `id` to the socket that `connect` gives, or closes it when there is none or no room. */
  add(id: number, connect: () => Promise<Duplex>): void {
    if (this.#incoming.has(id) || this.#incoming.size >= MAX_AGENT_CONNECTIONS) {
      return this.#send(SessionFrame.agentClose, { id });
    }
    const incoming = new PassThrough({ autoDestroy: false }).on("error", ignore);
    this.#incoming.set(id, incoming);
    const close = (): void => {
      if (this.#incoming.delete(id)) this.#send(SessionFrame.agentClose, { id });
    };
    connect().then((socket) => {
      socket.on("error", ignore).once("close", close);
      if (incoming.destroyed) socket.destroy();
      else this.#join(id, socket, incoming);
    }, close);
  }

  /** Ignores frames of other kinds. */
  onFrame(type: number, payload: Buffer): void {
    if (type !== SessionFrame.agentData && type !== SessionFrame.agentEnd && type !== SessionFrame.agentClose) return;
    const { id, data = "" } = readAgentMessage(payload);
    const incoming = this.#incoming.get(id);
    if (!incoming) return;
    if (type === SessionFrame.agentEnd) incoming.end();
    else if (type === SessionFrame.agentClose || incoming.writableLength > MAX_BACKLOG_BYTES) incoming.destroy();
    else incoming.write(Buffer.from(data, "base64"));
  }

  closeAll(): void {
    for (const incoming of this.#incoming.values()) incoming.destroy();
  }

  #join(id: number, socket: Duplex, incoming: PassThrough): void {
    incoming.once("close", () => socket.destroy()).pipe(socket);
    socket.once("end", () => this.#send(SessionFrame.agentEnd, { id }));
    socket.on("data", (chunk: Buffer) => {
      this.#send(SessionFrame.agentData, { id, data: chunk.toString("base64") });
      if (this.stream.writableNeedDrain) this.#paused.add(socket.pause());
    });
  }

  #send(type: number, message: AgentMessage): void {
    if (this.stream.writable) this.stream.write(messageFrame(type, message));
  }
}
