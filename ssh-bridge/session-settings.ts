/** What a client asks for before its session starts (RFC 4254, section 6). */
import type { Resize } from "../daemon/features/ssh-sessions/api.js";
import { MAX_TERMINAL_SIDE } from "../daemon/features/ssh-sessions/frames.js";
import type { Target } from "./target.js";
import { Reader } from "./wire.js";

/** The variables that a client may set. Others are declined, as by sshd's AcceptEnv. */
const ACCEPTED_VARIABLES = /^(LANG|LANGUAGE|LC_\w+|TZ|COLORTERM|NO_COLOR|TERM_PROGRAM(_VERSION)?|GIT_PROTOCOL)$/;
const MAX_VARIABLES = 128;
const DEFAULT_SIZE = { cols: 80, rows: 24 };
/** Opcode 0 ends the list of terminal modes, and so does any from this one up. */
const FIRST_UNDEFINED_MODE = 160;

export class SessionSettings {
  readonly env: Record<string, string>;
  terminal: { size: Resize; modes: [number, number][] } | undefined;
  forwardAgent = false;

  constructor({ link: { local, remote } }: Target) {
    this.env = {
      SSH_CONNECTION: `${local.ip} ${local.port} ${remote.ip} ${remote.port}`,
      SSH_CLIENT: `${local.ip} ${local.port} ${remote.port}`,
    };
  }

  /** Returns whether the request is granted. */
  apply(request: string, fields: Reader): boolean {
    if (request === "env") return this.#setVariable(fields.text(), fields.exactText());
    if (request === "pty-req" && !this.terminal) {
      // The terminal's library would take an empty name for xterm.
      this.env.TERM = fields.text().replaceAll("\0", "") || "dumb";
      this.terminal = { size: readSize(fields), modes: readModes(new Reader(fields.bytes())) };
    } else if (request === "window-change" && this.terminal) this.terminal.size = readSize(fields);
    else if (request === "auth-agent-req@openssh.com") this.forwardAgent = true;
    else return false;
    return true;
  }

  #setVariable(name: string, value: string | undefined): boolean {
    const hasRoom = Object.keys(this.env).length < MAX_VARIABLES;
    if (!ACCEPTED_VARIABLES.test(name) || value === undefined || value.includes("\0") || !hasRoom) return false;
    this.env[name] = value;
    return true;
  }
}

/** A client with no terminal of its own sends zeros. */
export function readSize(fields: Reader): Resize {
  const cols = Math.min(fields.uint32(), MAX_TERMINAL_SIDE) || DEFAULT_SIZE.cols;
  const rows = Math.min(fields.uint32(), MAX_TERMINAL_SIDE) || DEFAULT_SIZE.rows;
  // The size in pixels.
  fields.take(8);
  return { cols, rows };
}

function readModes(encoded: Reader): [number, number][] {
  const modes = new Map<number, number>();
  while (encoded.remaining > 0) {
    const opcode = encoded.byte();
    if (opcode === 0 || opcode >= FIRST_UNDEFINED_MODE) break;
    modes.set(opcode, encoded.uint32());
  }
  return [...modes];
}
