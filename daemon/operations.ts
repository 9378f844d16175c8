/** Every operation of every feature. The OpenAPI document, the typed client and the plain MCP tools come from here. */
import * as agents from "./features/agents/api.js";
import * as agentSettings from "./features/agents/settings-api.js";
import * as audit from "./features/audit/api.js";
import * as daemon from "./features/daemon/api.js";
import * as doctor from "./features/doctor/api.js";
import * as exec from "./features/exec/api.js";
import * as files from "./features/files/api.js";
import * as forwards from "./features/forwards/api.js";
import * as jobs from "./features/jobs/api.js";
import * as machines from "./features/machines/api.js";
import * as relay from "./features/relay/api.js";
import * as screen from "./features/screen/api.js";
import * as sftp from "./features/sftp/api.js";
import * as sshSessions from "./features/ssh-sessions/api.js";
import * as system from "./features/system/api.js";
import * as terminals from "./features/terminals/api.js";
import * as transfers from "./features/transfers/api.js";
import * as ui from "./features/ui/api.js";
import * as pairing from "./fleet/pairing/api.js";
import * as presence from "./fleet/presence/api.js";
import { operationsIn, type Operation, type OperationsIn } from "./rpc/operation.js";

const APIS = [
  daemon,
  machines,
  system,
  pairing,
  presence,
  relay,
  doctor,
  audit,
  exec,
  sshSessions,
  terminals,
  jobs,
  files,
  sftp,
  transfers,
  forwards,
  screen,
  agents,
  agentSettings,
  ui,
] as const;

export const OPERATIONS: readonly Operation[] = APIS.flatMap(operationsIn);

export type AnyOperation = OperationsIn<(typeof APIS)[number]>;
