import { resolve } from "node:path";
import type { Command } from "commander";
import { errnoOf, MeshError } from "../../daemon/base/errors.js";
import { RELAY_GUEST_MB_PER_SEC } from "../../daemon/base/limits.js";
import { plural } from "../../daemon/base/text.js";
import { DaemonClient, type OutputAt } from "../../daemon/client/client.js";
import { checkStateOffline } from "../../daemon/control.js";
import type { RelayStatus } from "../../daemon/features/relay/api.js";
import { define, defineReport, parseCount } from "../arguments.js";
import { print, report, warn } from "../output.js";
import { checkInstallation } from "../ssh/user-config.js";
import { checkStablePath } from "../stable-path-check.js";

const DOCTOR_DEADLINE_MS = 15_000;

interface EnableOptions {
  url: string;
  listen?: string;
  cert?: string;
  key?: string;
  guestRate?: number;
}

export function register(program: Command): void {
  const client = new DaemonClient();
  const relay = define(
    program,
    "relay",
    "serve or choose the fleet's own relay",
    "mesh relay enable --url http://203.0.113.5:8782",
  );

  defineReport(
    relay,
    "enable",
    "make this machine a relay",
    "mesh relay enable --url https://relay.example.com --listen 127.0.0.1:8782",
  )
    .requiredOption("--url <url>", "where other machines reach it")
    .option("--listen <host:port>", "where to listen (default: the URL's port)")
    .option("--cert <file>", "serve TLS with this PEM certificate chain")
    .option("--key <file>", "and this private key")
    .option(
      "--guest-rate <MB/s>",
      `the most that guests may use, together (at first ${RELAY_GUEST_MB_PER_SEC})`,
      parseCount,
    )
    .action(async ({ cert, key, url, listen, guestRate }: EnableOptions) => {
      const body = { url, listen, guestRate, certFile: cert && resolve(cert), keyFile: key && resolve(key) };
      report(await client.call("POST /v1/relay/enable", body), describeRelays);
    });

  defineReport(
    relay,
    "disable [machine]",
    "stop this machine's relay, or stop using another's",
    "mesh relay disable",
  ).action(async (machine?: string) =>
    report(await client.call("POST /v1/relay/disable", { machine }), describeRelays),
  );

  defineReport(relay, "use <machine>", "make a worker's relay one of the fleet's", "mesh relay use vps").action(
    async (machine: string) => report(await client.call("POST /v1/relay/use", { machine }), describeRelays),
  );

  defineReport(relay, "status", "show the relays", "mesh relay status").action(async () =>
    report(await client.call("GET /v1/relay", {}), describeRelays),
  );

  defineReport(
    program,
    "doctor [machine]",
    "find out why a machine is slow or out of reach",
    "mesh doctor atlas",
  ).action(async (machine?: string) => {
    const findings = await client
      .call("GET /v1/doctor", { machine }, { signal: AbortSignal.timeout(DOCTOR_DEADLINE_MS) })
      .catch((error: unknown) => withoutDaemon(client.home, error));
    findings.checks.push(...(await checkStablePath(client.home)), checkInstallation());
    findings.ok &&= findings.checks.every(({ status }) => status !== "fail");
    report(findings, ({ checks, machines }) => {
      const width = Math.max(...[...checks, ...machines].map(({ name }) => name.length));
      for (const { status, name, detail, cure } of [...checks, ...machines]) {
        print(
          `${status.padEnd(4)}  ${name.padEnd(width)}  ${detail}`,
          ...(cure ? [`${" ".repeat(width + 8)}${cure}`] : []),
        );
      }
    });
    process.exitCode = findings.ok ? 0 : 1;
  });
}

async function withoutDaemon(home: string, error: unknown): Promise<OutputAt<"GET /v1/doctor">> {
  const hung = new MeshError("daemon_unreachable", "The daemon's process exists, but does not answer.", {
    suggestion: "Restart it: mesh restart",
  });
  const failure = errnoOf(error) === "ABORT_ERR" ? hung : MeshError.from(error);
  if (!failure.is("daemon_not_running", "daemon_unreachable")) throw failure;
  const daemon = { name: "daemon", status: "fail" as const, detail: failure.message, cure: failure.suggestion };
  return { ok: false, checks: [daemon, await checkStateOffline(home)], machines: [] };
}

function describeRelays({ serving, relays, usesPublicRelays, warnings }: RelayStatus): void {
  if (serving) {
    const state = serving.problem ?? `listening on ${serving.listen}, with ${plural(serving.clients, "client")}.`;
    print(`This machine's relay, ${serving.url}: ${state}`);
    // A daemon on release 0.3.0 has no such cap.
    if (serving.guestRate) print(`Guests may use ${serving.guestRate} MB/s of it, together.`);
  }
  print(...relays.map(({ machine, url }) => `Fleet relay: ${url} on ${machine}`));
  if (relays.length === 0)
    print(`The fleet has no relay of its own${usesPublicRelays ? ", so this machine uses the public ones" : ""}.`);
  warn(warnings);
}
