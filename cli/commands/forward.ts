import type { Duplex } from "node:stream";
import type { Command } from "commander";
import { MeshError } from "../../daemon/base/errors.js";
import { FrameDecoder, parseMessage } from "../../daemon/base/frames.js";
import { RECONNECT_SEC } from "../../daemon/base/limits.js";
import { DaemonClient } from "../../daemon/client/client.js";
import { announceWaits } from "../../daemon/client/watch-link.js";
import type { Forward, OpenForward } from "../../daemon/features/forwards/api.js";
import { define, defineReport, reconnectOption } from "../arguments.js";
import { exitOnClosedPipe, print, printTable, report, say } from "../output.js";
import { parseBind, parseDestination, parsePorts, type Ports } from "../ports.js";

/** Once the server has finished, a pipe's input may be idle for this long. */
const LINGER_MS = 1000;

interface ForwardOptions {
  reverse?: boolean;
  bind?: string;
  background?: boolean;
  keep?: boolean;
  reconnect?: number;
}

export function register(program: Command): void {
  const client = new DaemonClient();
  const forward = defineReport(
    program,
    "forward",
    "reach a port of another machine from here, until Ctrl-C",
    "mesh forward atlas 8888",
  )
    .argument("<machine>")
    .argument("<ports>", "[LOCALPORT:][HOST:]PORT; a LOCALPORT of 0 is any free port", parsePorts)
    .option("-R, --reverse", "listen on that machine, at the first port, and connect to HOST:PORT from here")
    .option("--bind <address>", "listen at this address (default: 127.0.0.1)", parseBind)
    .option("-f, --background", "leave it open in the daemon, and print its id")
    .option("--keep", "the same, and open it again after a restart or a reboot, until it is closed")
    .addOption(reconnectOption(RECONNECT_SEC.connection))
    .action(async (machine: string, { listenPort, host, port }: Ports, options: ForwardOptions) => {
      const { reverse, bind, background, keep } = options;
      const ports = reverse ? { port: listenPort ?? port, localPort: port } : { port, localPort: listenPort };
      const body = { machine, host, reverse, bind, reconnectSec: options.reconnect, ...ports };
      if (!background && !keep) return hold(client, body);
      report(await client.call("POST /v1/forwards", { ...body, keep }), (opened) => {
        print(opened.id);
        announce(opened, body, `To end it: mesh forward close ${opened.id}`);
      });
    });

  defineReport(forward, "ls", "list the forwards opened from this machine", "mesh forward ls").action(async () => {
    report(await client.call("GET /v1/forwards", {}), ({ forwards }) =>
      printTable(
        ["ID", "LISTENS AT", "LEADS TO", "STATUS", "CONNECTIONS", "LAST ERROR"],
        forwards.map((one) => [
          one.id,
          ...ends(one),
          one.status + (one.kept ? ", kept" : ""),
          String(one.connections),
          one.lastError?.message ?? "",
        ]),
      ),
    );
  });

  defineReport(forward, "close <id>", "close a forward and its connections", "mesh forward close fwd-5e0c91d2").action(
    async (id: string) => {
      report(await client.call("DELETE /v1/forwards/:forward", { forward: id }), () => say("Closed."));
    },
  );

  define(
    program,
    "pipe",
    "join stdin and stdout to a port of another machine",
    "ssh -o ProxyCommand='mesh pipe %h %p' atlas",
  )
    .argument("<machine>")
    .argument("<port>", "[HOST:]PORT", parseDestination)
    .addOption(reconnectOption())
    .action(async (machine: string, { host, port }: Ports, { reconnect: reconnectSec }: { reconnect?: number }) => {
      announceWaits(client, machine, reconnectSec);
      await pipe(await client.stream("GET /v1/forwards/pipe", { machine, host, port, reconnectSec }), machine);
    });
}

function ends({ reverse, machine, listen, destination }: Forward): [string, string] {
  return reverse
    ? [`${listen} on ${machine}`, `${destination} here`]
    : [`${listen} here`, `${destination} on ${machine}`];
}

function announce(opened: Forward, { port, localPort, reverse }: OpenForward, howToEnd: string): void {
  const hasMoved = !reverse && localPort === undefined && !opened.listen.endsWith(`:${port}`);
  const isLoopback = /^(127\.|::1$)/.test(opened.bind);
  say(
    hasMoved && `Port ${port} is taken here, so another is used.`,
    `Forwarding ${ends(opened).join(" to ")}. ${howToEnd}`,
    !isLoopback && `Warning: Anyone who can reach ${opened.listen} can use it.`,
  );
}

/** Ctrl-C needs no handler: this process dies, its stream closes, and the daemon ends the forward. */
async function hold(client: DaemonClient, query: OpenForward): Promise<void> {
  const stream = await client.stream("GET /v1/forwards/stream", query);
  let last: Forward | undefined;
  const decoder = new FrameDecoder((_type, payload) => {
    const state = parseMessage(payload) as Forward;
    const { status, lastError } = state;
    if (!last) report(state, () => announce(state, query, "Ctrl-C ends it."));
    else if (status === "reconnecting") say(`mesh: ${lastError?.message ?? "The link is lost."} Still trying.`);
    else if (status === "open" && lastError) say(`mesh: ${lastError.message}`, lastError.suggestion);
    else if (status === "open" && last.status === "reconnecting") say(`mesh: ${state.machine} is back.`);
    last = state;
  });
  stream.on("data", (chunk: Buffer) => decoder.push(chunk)).once("end", () => stream.destroy());
  await new Promise((resolve) => stream.once("close", resolve));
  if (last?.status !== "closed") {
    throw new MeshError("daemon_not_running", "The mesh daemon here has stopped, and the forward with it.");
  }
  if (last.lastError) throw MeshError.fromDetail(last.lastError);
  say("The forward was closed.");
}

async function pipe(stream: Duplex, machine: string): Promise<void> {
  const { stdin, stdout } = process;
  let linger: NodeJS.Timeout | undefined;
  stream.pipe(stdout.on("error", exitOnClosedPipe));
  stdin.on("error", () => stream.end()).pipe(stream);
  stream.once("end", () => {
    if (stream.writableEnded) return;
    // Node reports a reset that comes right behind data as a clean end. An empty write tells them apart.
    stream.write("");
    // The server may have closed only its own half, but whoever feeds this may be waiting for it to exit.
    linger = setInterval(() => {
      if (stream.writableLength === 0) stream.end();
    }, LINGER_MS);
    stdin.on("data", () => linger?.refresh());
  });
  const wasCut = await new Promise<boolean>((resolve) => stream.once("close", resolve));
  clearInterval(linger);
  stdin.destroy();
  if (wasCut) {
    throw new MeshError("link_lost", `The connection through ${machine} was cut before it ended.`, {
      suggestion: "Some data may be missing. Connect again.",
    });
  }
}
