import { EventEmitter } from "node:events";
import { spawn } from "@lydell/node-pty";
import { coreOf, createEmulator } from "../../dist/daemon/features/terminals/emulator.js";
import { until } from "./wait.js";

const SIZE = { cols: 100, rows: 30 };

/** A program in a terminal that, unlike tmux, keeps every byte that it was shown and says when the screen changes. */
export class Keyboard extends EventEmitter {
  output = "";
  #screen = createEmulator(SIZE);
  #pty;

  constructor(t, machine, words) {
    super();
    const [program, ...args] = machine.command("TERM=xterm-256color", "LANG=C.UTF-8", ...words);
    this.#pty = spawn(program, args, { ...SIZE, cwd: machine.home });
    this.#screen.onData((answer) => this.type(answer));
    this.#pty.onData((text) => {
      this.output += text;
      coreOf(this.#screen)._inputHandler.parse(text);
      this.emit("change");
    });
    t.teardown(() => this.close());
  }

  type(keys) {
    this.#pty.write(keys);
  }

  close() {
    this.#pty.kill();
  }

  /** The cursor's row, up to the cursor. */
  get line() {
    const { active } = this.#screen.buffer;
    return active.getLine(active.baseY + active.cursorY).translateToString(false, 0, active.cursorX);
  }

  reaches(pattern) {
    return until(pattern, () => pattern.test(this.line)).catch((error) => {
      throw new Error(`${error.message} after ${JSON.stringify(this.output.slice(-500))}`);
    });
  }
}
