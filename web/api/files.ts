import { MeshError } from "../../daemon/base/errors.js";
import { call } from "./connection.js";
import { request, session } from "./session.js";

export interface RemoteFile {
  machine: string;
  path: string;
}

/** Throws what reading the file would. */
export async function sizeOf({ machine, path }: RemoteFile, signal?: AbortSignal): Promise<number> {
  return (await call("GET /v1/files/read", { path, maxBytes: 4, base64: true }, { machine, signal })).size;
}

export async function download(file: RemoteFile): Promise<void> {
  // A browser does not show why a download failed.
  await sizeOf(file);
  Object.assign(document.createElement("a"), { href: await urlOf(file), download: "" }).click();
}

/** `type` is ours to choose, so the content can never be taken for a document. */
export async function fetchBlob(file: RemoteFile, type: string, maxBytes: number, signal: AbortSignal): Promise<Blob> {
  const response = await fetch(await urlOf(file), { signal });
  if (!response.ok) throw MeshError.fromDetail(((await response.json()) as { error: unknown }).error);
  if (Number(response.headers.get("content-length") ?? Infinity) > maxBytes) {
    await response.body?.cancel();
    throw new MeshError("too_large", "This picture is too large to show here.", { suggestion: "Download it." });
  }
  return new Blob([await response.blob()], { type });
}

/** XMLHttpRequest reports an upload's progress, and fetch does not. */
export function upload(
  file: RemoteFile,
  content: Blob,
  signal: AbortSignal,
  onProgress: (bytes: number) => void,
): Promise<void> {
  return new Promise((resolve, reject) => {
    const outgoing = new XMLHttpRequest();
    outgoing.open("PUT", `/api/upload?${new URLSearchParams({ ...file })}`);
    outgoing.setRequestHeader("authorization", `Bearer ${session()}`);
    outgoing.setRequestHeader("content-type", "application/octet-stream");
    outgoing.responseType = "json";
    outgoing.upload.onprogress = ({ loaded }) => onProgress(loaded);
    outgoing.onloadend = () => {
      const { error } = (outgoing.response ?? {}) as { error?: unknown };
      const suggestion = "The file there is either as it was or complete. Look at it, then try again.";
      if (outgoing.status === 200) resolve();
      else if (error) reject(MeshError.fromDetail(error));
      else reject(new MeshError("link_lost", "The upload was cut short.", { suggestion }));
    };
    signal.addEventListener("abort", () => outgoing.abort());
    outgoing.send(content);
  });
}

async function urlOf(file: RemoteFile): Promise<string> {
  return (await request<{ url: string }>("POST", `/api/downloads?${new URLSearchParams({ ...file })}`)).url;
}
