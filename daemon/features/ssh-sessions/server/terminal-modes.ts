/** Turns SSH's terminal modes (RFC 4254 section 8, and RFC 8160) into arguments of stty(1). Node has no tcsetattr. */

const CHARACTERS: Record<number, string> = {
  1: "intr",
  2: "quit",
  3: "erase",
  4: "kill",
  5: "eof",
  6: "eol",
  7: "eol2",
  8: "start",
  9: "stop",
  10: "susp",
  12: "rprnt",
  13: "werase",
  14: "lnext",
  18: "discard",
};

/** Parity and the character size are left out, since a pseudo-terminal refuses to change them. */
const FLAGS: Record<number, string> = {
  30: "ignpar",
  31: "parmrk",
  32: "inpck",
  33: "istrip",
  34: "inlcr",
  35: "igncr",
  36: "icrnl",
  38: "ixon",
  39: "ixany",
  40: "ixoff",
  41: "imaxbel",
  42: "iutf8",
  50: "isig",
  51: "icanon",
  53: "echo",
  54: "echoe",
  55: "echok",
  56: "echonl",
  57: "noflsh",
  58: "tostop",
  59: "iexten",
  60: "echoctl",
  61: "echoke",
  70: "opost",
  72: "onlcr",
  73: "ocrnl",
  74: "onocr",
  75: "onlret",
};

const OUTPUT_SPEED = 129;
const SPEEDS = [300, 1200, 2400, 4800, 9600, 19_200, 38_400, 57_600, 115_200, 230_400];
const DISABLED = 255;

/** Each setting is one word, or a name and a value with a space between them. Unknown modes are left out. */
export function sttySettings(modes: [opcode: number, value: number][]): string[] {
  return modes.flatMap(([opcode, value]) => {
    const flag = FLAGS[opcode];
    if (flag) return value ? flag : `-${flag}`;
    const character = CHARACTERS[opcode] && notationOf(value);
    if (character) return `${CHARACTERS[opcode]} ${character}`;
    return opcode === OUTPUT_SPEED && SPEEDS.includes(value) ? String(value) : [];
  });
}

function notationOf(code: number): string | undefined {
  if (code === DISABLED || code === 0) return "undef";
  if (code < 0x20 || code === 0x7f) return `^${String.fromCharCode(code ^ 0x40)}`;
  return code > 0x20 && code < 0x7f ? String.fromCharCode(code) : undefined;
}
