import fc from "fast-check";
import t from "tap";
import { formatSocketAddress, parseSocketAddress } from "../../dist/certs/addresses.js";
import { CodeError, decodeCode, encodeCode } from "../../dist/certs/codes.js";

const code = {
  kind: "connection",
  issuer: "ab".repeat(32),
  secret: Buffer.from("000102030405060708090a0b0c0d0e0f", "hex"),
  addresses: ["192.168.1.2:8781"],
  relayUrl: "https://euc1-1.relay.n0.iroh.link./",
};
const text = encodeCode(code);

t.test("the format is fixed, and short", async (t) => {
  t.equal(
    text,
    "mesh1-06ntqaxbnentqaxbnentqaxbnentqaxbnentqaxbnentqaxbnentp001081g81860w40j2gb1g6gw3r1r2m020g60sjqarsh5mryhqgy88",
  );
  t.equal(encodeCode({ ...code, relayUrl: null }).length, 6 + Math.ceil(((49 + 5 + 4) * 8) / 5));
});

t.test("whatever is encoded comes back", async (t) => {
  const ip = fc.oneof(fc.uint8Array({ minLength: 4, maxLength: 4 }), fc.uint8Array({ minLength: 16, maxLength: 16 }));
  const address = fc
    .tuple(ip, fc.integer({ min: 1, max: 65535 }))
    .map(([bytes, port]) => formatSocketAddress({ ip: Buffer.from(bytes), port }));
  const relayUrl = fc.constantFrom(
    null,
    "http://198.51.100.10:8782/",
    "http://1.2.3.4/",
    "https://r.example.com/",
    "http://[::1]:1/",
  );
  fc.assert(
    fc.property(
      fc.record({
        kind: fc.constantFrom("invite", "connection"),
        addresses: fc.array(address, { maxLength: 5 }),
        relayUrl,
      }),
      (parts) => {
        const decoded = decodeCode(encodeCode({ ...code, ...parts }));
        return (
          JSON.stringify(decoded) === JSON.stringify({ ...code, ...parts }) && parts.addresses.every(parseSocketAddress)
        );
      },
    ),
    { seed: 1 },
  );
  t.strictSame(decodeCode(text), code);
});

t.test("what chat and mail do to a code is forgiven", async (t) => {
  const wrap = (glue) => text.match(/.{1,20}/g).join(glue);
  const spellings = {
    spaces: `  ${wrap(" ")}\t`,
    "line wraps": wrap("\r\n"),
    "a quoted reply": `> ${wrap("\n> ")}`,
    "hyphenated wraps": wrap("-\n"),
    capitals: text.toUpperCase(),
    quotes: `"${text}"`,
    "curly quotes and a full stop": `“${text}”.`,
    backticks: "```\n" + text + "\n```",
    bold: `**${text}**`,
    "an en dash": text.replace("-", "–"),
    "a minus sign": text.replace("-", "−"),
    "invisible characters": `\uFEFF${wrap("\u200B\u00AD\u200E\u2060\u3164\uFE0F")}`,
    "no-break spaces": wrap("\u00A0"),
    "full-width letters": text.replace(/[a-z]/g, (char) => String.fromCharCode(char.charCodeAt(0) + 0xfee0)),
    "look-alikes": text.replaceAll("0", "O").replaceAll("1", "l"),
    "the whole command": `mesh trust ${text}`,
    "words that read like the prefix": `my mesh invite: ${text}`,
    "a signature": `${text}\n\n-- \nZoë Müller\nSent from my phone`,
    "a whole mail": `Hi,\n\n> mesh is up. The mesh1- code:\n> \`${wrap("\n> ")}\`\n> Then run mesh ls.\n\nBob`,
    "a script without spaces": `招待コードは${text}です`,
    "the code twice": `${text}\n\nOn Monday, Bob wrote:\n> ${wrap("\n> ")}`,
    "a cut preview before it": `${text.slice(0, 30)}…\n${text}`,
  };
  for (const [name, spelling] of Object.entries(spellings)) t.strictSame(decodeCode(spelling), code, name);
});

t.test("every wrong, missing, doubled or swapped character is caught", async (t) => {
  const slips = new Set();
  for (let at = 6; at < text.length; at++) {
    const [before, after] = [text.slice(0, at), text.slice(at + 1)];
    for (const char of ["", text[at] + text[at], ..."0123456789abcdefghjkmnpqrstuvwxyzя"])
      slips.add(before + char + after);
    slips.add(before).add(before + after.charAt(0) + text[at] + after.slice(1));
  }
  slips.delete(text);
  t.strictSame(
    [...slips].filter((slip) => !isRefused(slip)),
    [],
  );
  t.throws(() => decodeCode("hello"), /does not start with mesh1-/);
  t.throws(() => decodeCode(text.replace("mesh1", "mesh2")), /newer mesh/);
});

t.test("a text with two codes is refused", async (t) => {
  t.throws(() => decodeCode(`${text}\n${encodeCode({ ...code, kind: "invite" })}`), /more than one code/);
});

t.test("junk is refused clearly", async (t) => {
  t.doesNotThrow(() =>
    fc.assert(
      fc.property(fc.string({ unit: "binary" }), (junk) => isRefused(`mesh1-${junk}`)),
      { seed: 2 },
    ),
  );
});

function isRefused(pasted) {
  try {
    return !decodeCode(pasted);
  } catch (error) {
    return error instanceof CodeError;
  }
}
