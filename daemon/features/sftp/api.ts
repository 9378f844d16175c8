import type { Capability } from "../../base/capabilities.js";
import { RECONNECT_SEC } from "../../base/limits.js";
import { Failure } from "../../base/schemas.js";
import { operation } from "../../rpc/operation.js";
import { SftpFrame } from "./frames.js";

export const session = operation({
  route: "GET /v1/sftp",
  summary: "An SFTP session, version 3. Each request needs files.read or files.write, by what it does",
  needs: "files",
  confinedGuests: "folder",
  alsoNeeds: (session: { used?: Capability[] }) => session.used ?? [],
  audit: "sftp",
  reconnectSec: RECONNECT_SEC.connection,
  halfCloses: true,
  feature: "sftp",
  stream: [
    { type: SftpFrame.data, from: "client", summary: "Requests. A half-close ends the session" },
    { type: SftpFrame.data, from: "server", summary: "Replies, in the order of the requests" },
    { type: SftpFrame.refusal, from: "server", summary: "Why mesh refused a request", message: Failure },
    { type: SftpFrame.done, from: "server", summary: "Last: every request was answered" },
    { type: SftpFrame.error, from: "server", summary: "Last: the session was cut", message: Failure },
  ],
});
