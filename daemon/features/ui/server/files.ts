/** Streams files between the browser and a machine. */
import type { IncomingMessage, ServerResponse } from "node:http";
import { pipeline } from "node:stream/promises";
import { MeshError } from "../../../base/errors.js";
import { TIMEOUTS } from "../../../base/timeouts.js";
import { download, upload } from "../../files/api.js";
import type { ApiClient } from "./api-client.js";
import { Secrets } from "./guard.js";

export const DOWNLOADS = "/api/downloads/";

interface RemoteFile {
  machine: string;
  path: string;
}

export class Files {
  readonly #tickets = new Secrets<RemoteFile>();

  constructor(private readonly api: ApiClient) {}

  upload(query: URLSearchParams, request: IncomingMessage, response: ServerResponse): Promise<unknown> {
    const { machine, path } = fileIn(query);
    return this.api.call({ route: upload.route, input: { path }, machine }, closing(response), request);
  }

  /** A browser saves a file as it comes only if it follows a link, which can carry no header. So the URL is a ticket. */
  issueDownload(query: URLSearchParams): { url: string } {
    return { url: DOWNLOADS + this.#tickets.issue(fileIn(query), TIMEOUTS.pageLink) };
  }

  async download(ticket: string, response: ServerResponse, onAccepted: () => void): Promise<void> {
    const file = this.#tickets.spend(ticket);
    if (!file) {
      throw new MeshError("unauthorized", "This download's link has been used.", {
        suggestion: "Start the download again from the page.",
      });
    }
    onAccepted();
    const { machine, path } = file;
    const content = await this.api.fetch({ route: download.route, input: { path }, machine }, closing(response));
    const length = content.headers["content-length"];
    // Whatever the file is, the browser only saves it.
    response.writeHead(200, {
      "content-type": "application/octet-stream",
      "content-disposition": `attachment; filename*=UTF-8''${encodedName(path)}`,
      "content-security-policy": "default-src 'none'; frame-ancestors 'none'; sandbox",
      ...(length && { "content-length": length }),
    });
    await pipeline(content, response);
  }
}

function fileIn(query: URLSearchParams): RemoteFile {
  return { machine: query.get("machine") ?? "", path: query.get("path") ?? "" };
}

/** The path's last part, as RFC 8187 writes it. */
function encodedName(path: string): string {
  const name = path.split(/[/\\]/).at(-1) ?? "";
  return encodeURIComponent(name).replace(/['()*]/g, (char) => `%${char.charCodeAt(0).toString(16)}`);
}

function closing(response: ServerResponse): AbortSignal {
  const controller = new AbortController();
  response.once("close", () => controller.abort());
  return controller.signal;
}
