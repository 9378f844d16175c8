/** Every failure that mesh reports. Codes and statuses are a contract; docs/rest.md lists them. */
export const ERRORS = {
  invalid_argument: { status: 400, suggestion: "Correct the argument and try again." },
  unauthorized: { status: 401, suggestion: "Send Authorization: Bearer TOKEN, with the token from daemon.json." },
  forbidden_origin: { status: 403, suggestion: "Call the API at 127.0.0.1 from a program, not from a web page." },
  not_found: { status: 404, suggestion: "GET /v1/openapi.json lists every route." },
  too_large: { status: 413, suggestion: "Send less, or stream it." },
  upgrade_required: { status: 426, suggestion: "Send Connection: Upgrade and Upgrade: mesh-stream." },
  rate_limited: { status: 429, suggestion: "Wait a moment and try again." },
  cap_reached: { status: 429, suggestion: "End something that is no longer needed, then try again." },
  internal: { status: 500, suggestion: "The daemon's log, logs/daemon.log in its state folder, has the details." },

  daemon_not_running: { status: 503, suggestion: "Start it with: mesh up" },
  daemon_unreachable: {
    status: 503,
    suggestion: "A sandbox or firewall is refusing connections to 127.0.0.1. Allow them, or run outside it.",
  },
  daemon_stopping: { status: 503, suggestion: "Start it again there with: mesh up" },
  already_running: { status: 409, suggestion: "Stop it first with: mesh down" },
  start_failed: { status: 500, suggestion: "Run it in the foreground to see why: mesh daemon" },
  restart_failed: { status: 500, suggestion: "See logs/daemon.log in that machine's state folder." },
  upgrade_failed: { status: 500, suggestion: "See logs/daemon.log in that machine's state folder." },
  add_failed: { status: 500, suggestion: "Mend the cause and run it again." },
  port_in_use: { status: 409, suggestion: "Free the port or choose another." },
  invalid_setting: { status: 400, suggestion: "Correct the setting and start again." },
  state_damaged: { status: 500, suggestion: "Restore the file from a backup." },
  state_exposed: { status: 500, suggestion: "Make it readable by its owner alone." },
  state_too_new: { status: 500, suggestion: "Upgrade mesh on this machine." },
  persist_failed: { status: 507, suggestion: "Free some space or mend the folder's permissions, then try again." },
  unsupported_platform: { status: 501, suggestion: "mesh runs on Linux, Windows and Apple silicon Macs." },

  machine_unknown: { status: 404, suggestion: "See the names with: mesh ls" },
  machine_ambiguous: { status: 409, suggestion: "Use the machine's name or id from: mesh ls" },
  machine_offline: { status: 503, suggestion: "Check that it is awake and that mesh up has been run there." },
  link_lost: { status: 502, suggestion: "The outcome is unknown. Check what happened before you run it again." },
  bad_reply: { status: 502, suggestion: "Check that both machines run a current mesh." },
  version_mismatch: { status: 409, suggestion: "Upgrade mesh on the machine with the older version." },
  relay_refused: {
    status: 409,
    suggestion:
      "Set MESH_RELAY=auto here, or have the issuer point MESH_RELAY at your relay and make a new code. This one was not spent.",
  },
  name_taken: { status: 409, suggestion: "Choose another name, or rename the other machine first." },

  code_invalid: { status: 400, suggestion: "Copy the whole code again. Nothing was spent." },
  code_wrong_kind: { status: 400, suggestion: "An invite goes to mesh join, a connection code to mesh trust." },
  code_unknown: { status: 404, suggestion: "Ask for a fresh code." },
  code_expired: { status: 410, suggestion: "Ask for a fresh code." },
  code_used: {
    status: 410,
    suggestion: "A code works once. Ask for a fresh one, and tell the issuer if you never used it.",
  },
  code_cancelled: { status: 410, suggestion: "Ask for a fresh code." },
  already_in_fleet: { status: 409, suggestion: "Run mesh leave first, or invite the other machine from here." },

  not_trusted: { status: 403, suggestion: "Pair the machines with mesh invite and mesh join." },
  not_permitted: { status: 403, suggestion: "Run this on a member of the fleet." },
  capability_denied: { status: 403, suggestion: "The machine's owner can grant it with: mesh allow" },
  blocked: { status: 403, suggestion: "The machine's owner can lift that with: mesh unblock" },
  removed: { status: 403, suggestion: "Start afresh with a new key: mesh leave, then mesh join with a fresh invite." },
  trust_lapsed: { status: 403, suggestion: "Ask its owner for a fresh code (mesh code), then run: mesh trust CODE" },

  cwd_not_found: {
    status: 400,
    suggestion: "Give a folder that exists on that machine, or leave it out for the home folder.",
  },
  spawn_failed: { status: 500, suggestion: "Check the login shell and the limits on that machine." },
  terminal_ended: { status: 409, suggestion: "Open a new terminal." },
  gpu_busy: { status: 409, suggestion: "Choose another card, or wait for that job to end." },
  gpu_unavailable: { status: 409, suggestion: "See that machine's cards with: mesh status MACHINE" },

  file_not_found: {
    status: 404,
    suggestion: "Check the path. On that machine, ~ and relative paths start at the home folder.",
  },
  file_exists: { status: 409, suggestion: "Choose another name, or ask to overwrite." },
  file_changed: { status: 409, suggestion: "Wait until it is no longer being written, then try again." },
  not_a_file: { status: 400, suggestion: "Give a regular file." },
  not_text: { status: 400, suggestion: "Read or write it as base64." },
  edit_mismatch: { status: 409, suggestion: "Read the file again, and give text that occurs exactly once." },
  range_invalid: { status: 416, suggestion: "Ask for a range inside the file." },
  path_protected: { status: 403, suggestion: "Choose another path." },
  permission_denied: { status: 403, suggestion: "Check its owner and mode on that machine." },
  disk_full: { status: 507, suggestion: "Free some space there and try again." },
  io_failed: { status: 500, suggestion: "Check the disk on that machine." },
  search_timed_out: { status: 504, suggestion: "Search a smaller folder, or narrow it with a glob." },
  search_unavailable: { status: 501, suggestion: "Install mesh there again, with its optional packages." },
  transfer_failed: { status: 500, suggestion: "Mend the cause and run it again; what has arrived is not sent twice." },
  port_refused: { status: 502, suggestion: "Check that something is listening on that port there." },
  port_protected: { status: 403, suggestion: "Choose another port." },

  screen_off: { status: 403, suggestion: "Its owner can share it for a day by running there: mesh screen on" },
  screen_unavailable: { status: 409, suggestion: "Check that someone is logged in at its display." },
  service_failed: { status: 500, suggestion: "Start mesh by hand with: mesh up" },
  registration_failed: { status: 500, suggestion: "Mend the file, or paste the entry from: mesh mcp print" },
  elevation_unavailable: { status: 409, suggestion: "Run the command without elevation." },

  turn_in_progress: { status: 409, suggestion: "Wait for the turn to end, steer it, or cancel it." },
  workspace_denied: {
    status: 403,
    suggestion: "That machine's owner can allow a folder by running there: mesh agent allow FOLDER",
  },
  host_not_isolated: {
    status: 403,
    suggestion: "Use nested mode, or have that machine's owner consent by running there: mesh agent host on",
  },
  nested_unavailable: {
    status: 409,
    suggestion: "That machine needs a running Docker, and an image named there with: mesh agent image IMAGE",
  },
  provider_unavailable: {
    status: 503,
    suggestion:
      "Check that it is installed and signed in there: mesh agent capabilities MACHINE, or agent_capabilities.",
  },
  provider_failed: { status: 502, suggestion: "Read what it had done, and resume the helper if it has stopped." },
  policy_unsupported: {
    status: 409,
    suggestion:
      "Accept that with allow_unverified (--allow-unverified), or let it use tools with native_tools all (--tools all).",
  },
  fork_unsupported: { status: 409, suggestion: "Resume it without forking, or open a new helper." },
  steer_unavailable: { status: 409, suggestion: "Wait for the turn to end, or cancel it, and then send the message." },
  steer_failed: { status: 502, suggestion: "Read the turn's events, and send the message again once it has ended." },
  turn_timed_out: {
    status: 504,
    suggestion: "Read what it had done. Give the next turn a longer time-out, or less to do.",
  },
  turn_interrupted: {
    status: 503,
    suggestion: "Its outcome is unknown. Read what it had done, then resume the helper.",
  },
  data_dir_unavailable: {
    status: 507,
    suggestion: "Mend the agents folder in that machine's state folder, then try again.",
  },
} as const satisfies Record<string, { status: number; suggestion: string }>;

export type ErrorCode = keyof typeof ERRORS;

/** `code` is a plain string here because a newer peer may send one that this release does not know. */
export interface ErrorDetail {
  code: string;
  message: string;
  suggestion: string;
  details?: Record<string, string>;
}

/** A peer's error text is truncated to this, so that it cannot fill a screen or an agent's context. */
const MAX_REMOTE_TEXT = 2000;
const MAX_REMOTE_DETAILS = 8;

interface ErrorOptions {
  suggestion?: string;
  status?: number;
  /** The facts that a program may act on, so that none has to read the message. */
  details?: Record<string, string>;
}

export class MeshError extends Error {
  override readonly name = "MeshError";
  readonly code: string;
  readonly suggestion: string;
  readonly status: number;
  readonly details: Record<string, string> | undefined;

  constructor(code: ErrorCode, message: string, options: ErrorOptions = {}) {
    super(message);
    const entry = Object.hasOwn(ERRORS, code) ? ERRORS[code] : ERRORS.bad_reply;
    this.code = code;
    this.suggestion = options.suggestion ?? entry.suggestion;
    this.status = options.status ?? entry.status;
    this.details = options.details;
  }

  /** Rebuilds an error that another process sent. */
  static fromDetail(detail: unknown, status?: number): MeshError {
    const { code, message, suggestion, details } = (detail ?? {}) as Partial<Record<keyof ErrorDetail, unknown>>;
    if (typeof code !== "string" || !/^[a-z_]{1,64}$/.test(code) || typeof message !== "string") {
      return new MeshError("bad_reply", "The other side reported a failure in a form that mesh does not understand.");
    }
    return new MeshError(code as ErrorCode, message.slice(0, MAX_REMOTE_TEXT), {
      suggestion: typeof suggestion === "string" ? suggestion.slice(0, MAX_REMOTE_TEXT) : undefined,
      status: status !== undefined && status >= 400 ? status : undefined,
      details: details ? boundDetails(details) : undefined,
    });
  }

  static from(error: unknown): MeshError {
    if (error instanceof MeshError) return error;
    // Each bundle has a copy of this class.
    if (error instanceof Error && error.name === "MeshError") return MeshError.fromDetail(error);
    return new MeshError("internal", messageOf(error));
  }

  is(...codes: ErrorCode[]): boolean {
    return codes.includes(this.code as ErrorCode);
  }

  toJSON(): ErrorDetail {
    const { code, message, suggestion, details } = this;
    return { code, message, suggestion, ...(details && { details }) };
  }
}

function boundDetails(details: object): Record<string, string> {
  const entries = Object.entries(details).slice(0, MAX_REMOTE_DETAILS);
  const texts = entries.filter((entry): entry is [string, string] => typeof entry[1] === "string");
  return Object.fromEntries(texts.map(([name, text]) => [name.slice(0, 64), text.slice(0, MAX_REMOTE_TEXT)]));
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The system's name for a failure, such as ENOENT. */
export function errnoOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException | undefined)?.code;
}

/** The result of `action`, or undefined if it throws. */
export function orUndefined<T>(action: () => T): T | undefined {
  try {
    return action();
  } catch {
    return undefined;
  }
}

/** Undefined for text that is not JSON. */
export function tryParseJson(text: string): unknown {
  return orUndefined<unknown>(() => JSON.parse(text));
}

/** An error as a failed system call would throw it. */
export function systemError(code: string, path?: string): Error {
  return Object.assign(new Error(code), { code, path });
}
