/** The session, which daemon/features/ui/server/guard.ts explains, and the requests that carry it. */
import { MeshError } from "../../daemon/base/errors.js";
import { SOCKET_PROTOCOL } from "../../daemon/features/ui/protocol.js";

const KEY = "session";

export function session(): string {
  return localStorage.getItem(KEY) ?? "none";
}

/** Takes the secret of the link that `mesh ui` printed out of the address bar. */
export function takeLinkSecret(): string | undefined {
  const secret = /^#([0-9a-f]+)/.exec(location.hash)?.[1];
  history.replaceState(null, "", location.pathname + location.search);
  return secret;
}

export async function signIn(secret: string): Promise<void> {
  localStorage.setItem(KEY, (await request<{ session: string }>("POST", "/api/session", secret)).session);
}

export async function request<Reply>(method: string, path: string, secret = session()): Promise<Reply> {
  const response = await fetch(path, { method, headers: { authorization: `Bearer ${secret}` } }).catch(() => {
    throw disconnected();
  });
  const reply = (await response.json()) as { error?: unknown };
  if (!response.ok) throw MeshError.fromDetail(reply.error);
  return reply as Reply;
}

export function openSocket(path: string): WebSocket {
  return new WebSocket(`ws://${location.host}${path}`, [SOCKET_PROTOCOL, session()]);
}

export function disconnected(): MeshError {
  return new MeshError("daemon_not_running", "The page has lost contact with mesh on this machine.", {
    suggestion: "Run mesh ui for a new link.",
  });
}
