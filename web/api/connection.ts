/** The page's one connection to the daemon, and the typed calls that it carries. */
import { MeshError } from "../../daemon/base/errors.js";
import type { InputAt, OutputAt, Route } from "../../daemon/client/client.js";
import { SERVER_STOPPED, type CallMessage, type ReplyMessage } from "../../daemon/features/ui/protocol.js";
import { Store } from "../store.js";
import { disconnected, openSocket, request, signIn } from "./session.js";

export type { InputAt, OutputAt, Route };

export type ConnectionState =
  { name: "connecting" | "live" | "lost" | "stopped" } | { name: "signedOut"; error: MeshError };

export interface CallOptions {
  machine?: string;
  signal?: AbortSignal;
}

const RETRY_MS = 1000;

export const connection = new Store<ConnectionState>({ name: "connecting" });

const waiting = new Map<number, { resolve(output: unknown): void; reject(error: Error): void }>();
let socket: WebSocket | undefined;
let lastId = 0;

export async function connect(linkSecret?: string): Promise<void> {
  // A used link does no harm in a browser that is already signed in.
  let refusal: unknown;
  if (linkSecret) await signIn(linkSecret).catch((error: unknown) => (refusal = error));
  try {
    // A WebSocket does not say why it was refused.
    await request("GET", "/api/session");
  } catch (error) {
    if (MeshError.from(error).is("daemon_not_running")) retry();
    else connection.set({ name: "signedOut", error: MeshError.from(refusal ?? error) });
    return;
  }
  socket = openSocket("/api/calls");
  socket.onopen = () => connection.set({ name: "live" });
  socket.onmessage = ({ data }: MessageEvent<string>) => {
    const reply = JSON.parse(data) as ReplyMessage;
    if ("error" in reply) waiting.get(reply.id)?.reject(MeshError.fromDetail(reply.error));
    else waiting.get(reply.id)?.resolve(reply.output);
  };
  socket.onclose = ({ code }) => {
    for (const pending of waiting.values()) pending.reject(disconnected());
    if (code === SERVER_STOPPED) connection.set({ name: "stopped" });
    else retry();
  };
}

function retry(): void {
  connection.set({ name: "lost" });
  setTimeout(() => void connect(), RETRY_MS);
}

export async function call<R extends Route>(
  route: R,
  input: InputAt<R>,
  { machine, signal }: CallOptions = {},
): Promise<OutputAt<R>> {
  signal?.throwIfAborted();
  if (socket?.readyState !== WebSocket.OPEN) throw disconnected();
  const id = ++lastId;
  const send = (message: CallMessage): void => socket?.send(JSON.stringify(message));
  const cancel = (): void => {
    send({ id });
    waiting.get(id)?.reject(signal?.reason as Error);
  };
  signal?.addEventListener("abort", cancel);
  send({ id, call: { route, input, machine } });
  try {
    return await new Promise<OutputAt<R>>((resolve, reject) => waiting.set(id, { resolve, reject }));
  } finally {
    waiting.delete(id);
    signal?.removeEventListener("abort", cancel);
  }
}
