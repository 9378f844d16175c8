import { resolve } from "node:path";
import { Option, type Command } from "commander";
import { WHOLE_ACCOUNT, type Capability } from "../../daemon/base/capabilities.js";
import { formatAgo, formatDuration, plural } from "../../daemon/base/text.js";
import { DaemonClient, type OutputAt } from "../../daemon/client/client.js";
import { defineReport, parseCapabilities, parseCount, parseDuration, parseList } from "../arguments.js";
import { boundsNote, boundsWarnings, firstCommand, parseOnePort, type Bounds } from "../guest-bounds.js";
import { print, printTable, report, say } from "../output.js";
import { upIfNeeded } from "./daemon.js";

const TTL_OPTION = ["--ttl <time>", "how long it can be redeemed (default: 8m)", parseDuration] as const;
/** The most that the API takes. */
const MAX_PASTE_CHARS = 4096;
const MAX_STDIN_CHARS = 1024 * 1024;

interface InviteOptions {
  role: "member" | "worker";
  ttl?: number;
  uses?: number;
  tag?: string[];
  ephemeral?: boolean;
}

export function register(program: Command): void {
  const client = new DaemonClient();

  defineReport(
    program,
    "invite",
    "make a code that adds a machine, or several, to this fleet",
    "mesh invite --role worker",
  )
    .addOption(
      new Option("--role <role>", "a worker is driven but cannot drive")
        .choices(["member", "worker"])
        .default("member"),
    )
    .option(...TTL_OPTION)
    .option("--uses <count>", "admit this many machines (default: 1)", parseCount)
    .option("--tag <tag>", "give each machine this tag; may be repeated", parseList)
    .option("--ephemeral", "each machine leaves when it stops, or after an hour away")
    .action(async ({ role, ttl, uses, tag, ephemeral }: InviteOptions) => {
      await upIfNeeded(client);
      report(await client.call("POST /v1/invites", { role, uses, ephemeral, ttlSec: ttl, tags: tag }), describeInvite);
    });

  defineReport(program, "join <code...>", "join a fleet with an invite (- reads it from stdin)", "mesh join mesh1-…")
    .option("--name <name>", "this machine's name")
    .action(async (words: string[], { name }: { name?: string }) => {
      const code = await readCode(words);
      await upIfNeeded(client, name);
      report(await client.call("POST /v1/join", { code }), (joined) =>
        say(
          joined.alreadyJoined
            ? `This machine is already in ${joined.invitedBy}'s fleet, as the ${joined.role} ${joined.name}. Nothing was changed.`
            : `Joined ${joined.invitedBy}'s fleet as the ${joined.role} ${joined.name}.`,
          joined.ephemeral && "It is ephemeral: it leaves the fleet when mesh stops here, or after an hour away.",
          joined.wantedName !== null &&
            `The name ${joined.wantedName} was taken. A member can choose another: mesh rename ${joined.name} NEW`,
          `Now in full control of this machine: ${joined.controlledBy.join(", ")}, and any member added later. To undo it: mesh leave`,
          joined.guests.length > 0 &&
            `Warning: guests here (${joined.guests.join(", ")}) could reach the fleet through this machine.`,
          ...joined.warnings,
        ),
      );
    });

  registerCode(program, client);

  defineReport(
    program,
    "trust <code...>",
    "drive a friend's machine with their code (- reads it from stdin)",
    "mesh trust mesh1-…",
  ).action(async (words: string[]) => {
    const code = await readCode(words);
    await upIfNeeded(client);
    report(await client.call("POST /v1/trust", { code }), ({ name, capabilities, warnings, ...bounds }) =>
      say(
        `Added ${name} as a temporary machine, with: ${capabilities.join(", ") || "no capabilities"}${boundsNote(bounds)}.`,
        `It cannot drive or see your machines. Try: ${firstCommand(name, capabilities, bounds)}`,
        ...warnings,
      ),
    );
  });
}

interface CodeOptions extends Bounds {
  allow?: Capability[];
  ttl?: number;
  idle?: number;
  max?: number;
}

function registerCode(program: Command, client: DaemonClient): void {
  const code = defineReport(
    program,
    "code",
    "make a one-time code that lets a friend drive this machine",
    "mesh code --allow files.read",
  )
    .option("--allow <capabilities>", "what the friend may use (default: all but elevated)", parseCapabilities)
    .option("--folder <dir>", "give only the files under this folder, and no shell")
    .option("--read-only", "with --folder: they may change nothing")
    .option("--port <port>", "give only this loopback port, and no shell", parseOnePort)
    .option(...TTL_OPTION)
    .option("--idle <time>", "end the access after this long unused (default and most: 1h)", parseDuration)
    .option("--max <time>", "end the access after this long in all (default and most: 24h)", parseDuration)
    .action(async ({ allow, folder, readOnly, port, ttl, idle, max }: CodeOptions) => {
      const body = { allow, readOnly, port, ttlSec: ttl, idleSec: idle, maxSec: max };
      const path = folder && (folder.startsWith("~") ? folder : resolve(folder));
      await upIfNeeded(client);
      report(await client.call("POST /v1/codes", { ...body, folder: path }), describeCode);
    });

  defineReport(code, "ls", "list the codes and invites issued here, and who used them", "mesh code ls").action(
    async () => {
      report(await client.call("GET /v1/codes", {}), ({ codes }) =>
        printTable(
          ["ID", "KIND", "STATUS", "ISSUED", "USED BY"],
          codes.map(({ id, kind, status, createdAt, usedBy, uses, used }) => [
            id,
            kind,
            uses > 1 ? `${status === "unused" ? "open" : status}, ${used} of ${uses}` : status,
            formatAgo(createdAt),
            usedBy ? `${usedBy.name} (${usedBy.id.slice(0, 12)})` : "-",
          ]),
        ),
      );
    },
  );

  defineReport(
    code,
    "cancel [code...]",
    "cancel an unused code or invite by its id or text, or all of them",
    "mesh code cancel",
  ).action(async (words: string[]) => {
    const body = { code: words.length > 0 ? await readCode(words) : undefined };
    report(await client.call("POST /v1/codes/cancel", body), ({ cancelled }) =>
      say(`Cancelled ${plural(cancelled.length, "code")}.`),
    );
  });
}

function describeInvite({ code, id, expiresAt, role, uses, tags, ephemeral }: OutputAt<"POST /v1/invites">): void {
  const works = uses > 1 ? `It works ${uses} times.` : "It works once.";
  print(code);
  say(
    `On ${uses > 1 ? "each" : "the"} other machine, within ${timeLeft(expiresAt)}, run: mesh join CODE`,
    role === "member"
      ? `${works} Whoever uses it becomes a member, with a shell on every machine of this fleet.`
      : `${works} That machine becomes a worker: members can drive it, and it can drive nothing.`,
    tags?.length > 0 && `It gets the ${tags.length > 1 ? "tags" : "tag"} ${tags.join(", ")}.`,
    ephemeral && "It leaves the fleet when mesh stops there, or after an hour away.",
    uses > 1 && `To stop it early: mesh code cancel ${id}`,
  );
}

function describeCode(reply: OutputAt<"POST /v1/codes">): void {
  const { code, id, expiresAt, capabilities, idleSec, maxSec, exposes } = reply;
  const isConfined = (reply.folder ?? reply.port) !== undefined;
  const isWholeAccount = !isConfined && capabilities.some((capability) => WHOLE_ACCOUNT.includes(capability));
  print(code);
  say(
    `Send this to someone you trust. Within ${timeLeft(expiresAt)}, they run: mesh trust CODE`,
    `It works once, and grants: ${capabilities.join(", ") || "nothing"}${boundsNote(reply)}.`,
    ...boundsWarnings(reply),
    isWholeAccount &&
      "That is full control of your account on this machine: they can run any command, and read or change any file.",
    `Their access ends after ${formatDuration(idleSec * 1000)} unused, or ${formatDuration(maxSec * 1000)} in all.`,
    `See who used it: mesh ls. Watch them: mesh audit -f. Cancel it: mesh code cancel ${id}. End it: mesh remove NAME`,
    process.env.npm_command === "exec" &&
      "mesh is not installed here, so run those through npx as you ran this. Its command down stops mesh, and all access.",
    exposes.length > 0 &&
      !isConfined &&
      `Warning: ${isWholeAccount ? "with a shell here they could" : "anyone who gains a shell here could"} also drive ${exposes.join(", ")}.`,
  );
}

function timeLeft(expiresAt: string): string {
  return formatDuration(Date.parse(expiresAt) - Date.now());
}

/** An unquoted code with spaces in it arrives as several words. */
async function readCode(words: string[]): Promise<string> {
  const text = words.join() === "-" ? await readPaste() : words.join(" ");
  if (text.length <= MAX_PASTE_CHARS) return text;
  // A whole mail is cut down to the part that starts with the code.
  const start = Math.max(0, text.search(/mesh1\W+0/i));
  return text.slice(start, start + MAX_PASTE_CHARS);
}

async function readPaste(): Promise<string> {
  if (process.stdin.isTTY) say("Paste the code, then press Enter and Ctrl-D.");
  let text = "";
  for await (const chunk of process.stdin.setEncoding("utf8")) {
    text += chunk as string;
    if (text.length > MAX_STDIN_CHARS) break;
  }
  return text;
}
