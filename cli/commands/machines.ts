import type { Command } from "commander";
import { formatAgo, formatBytes, formatDuration, plural } from "../../daemon/base/text.js";
import { DaemonClient } from "../../daemon/client/client.js";
import { isSelector, onEach, selectMachines } from "../../daemon/client/many.js";
import type { Guest, Machine } from "../../daemon/features/machines/api.js";
import type { MachineStatus } from "../../daemon/features/system/api.js";
import { defineReport } from "../arguments.js";
import { listFolder } from "../folder-listing.js";
import { boundsNote } from "../guest-bounds.js";
import { answered, summarize } from "../many.js";
import { print, printTable, report, warn } from "../output.js";

export function register(program: Command): void {
  const client = new DaemonClient();

  defineReport(program, "ls [machine:path]", "list the machines, or a folder on one", "mesh ls atlas:work").action(
    async (location?: string) => {
      if (location !== undefined) return listFolder(client, location);
      report(await client.call("GET /v1/machines", {}), ({ machines, guests, warnings }) => {
        printMachines(machines);
        if (guests.length > 0) {
          print("", "Guests, who can drive this machine until they lapse or you run mesh remove NAME:");
          printTable(["NAME", "STATUS", "LAPSES IF IDLE", "MAY USE", "ID"], guests.map(guestRow));
        }
        warn(warnings);
      });
    },
  );

  defineReport(
    program,
    "status [machine]",
    "show the system, load and cards of a machine, of a,b or of @TAG",
    "mesh status atlas",
  ).action(async (typed: string = "local") => {
    const statusOf = (machine: string) => client.call("GET /v1/machines/:machine/status", { machine });
    if (!isSelector(typed)) return report(await statusOf(typed), printStatus);
    const results = await onEach(await selectMachines(client, typed), ({ destination }) => statusOf(destination));
    report({ results }, () =>
      printTable(
        ["NAME", "STATUS", "UP", "LOAD", "FREE MEMORY", "FREE DISK", "GPUS"],
        answered(results).map(statusRow),
      ),
    );
    summarize(results, (status) => (status.lastKnown ? `It is ${absenceOf(status)}.` : undefined));
  });
}

function printStatus(machine: MachineStatus): void {
  const { name, path, lastKnown, measuredAt, memory, disk, gpuProbe, gpus = [] } = machine;
  const known = measuredAt
    ? `These are its last known values, from ${formatAgo(measuredAt)}.`
    : "Nothing more is known of it.";
  print(lastKnown ? `${name} is ${absenceOf(machine)}. ${known}` : `${name} is online (${path}).`);
  print(...describeDetached(machine));
  if (!measuredAt) return;
  const space = (room: MachineStatus["disk"]): string =>
    room ? `${formatBytes(room.freeBytes)} free of ${formatBytes(room.totalBytes)}` : "unknown";
  const cards = gpus.map(({ index, model, memoryUsedMiB, memoryTotalMiB, utilizationPercent, reservedBy }) => {
    const holder =
      reservedBy &&
      `, reserved by ${reservedBy.jobId ?? "someone's job"}${reservedBy.name ? ` (${reservedBy.name})` : ""}`;
    return [
      `GPU ${index}`,
      `${model}, ${memoryUsedMiB ?? "?"} of ${memoryTotalMiB ?? "?"} MiB, ${utilizationPercent ?? "?"}% busy${holder ?? ""}`,
    ];
  });
  const rows = [
    ["System", `${machine.os}, ${machine.kernel}, ${machine.arch}; mesh ${machine.version}`],
    ["Runs as", `${machine.user}, with ${machine.shell}, in ${machine.home}`],
    ["Uptime", formatDuration((machine.uptimeSec ?? 0) * 1000)],
    ["Load", `${machine.load?.map((load) => load.toFixed(2)).join(" ") ?? "unknown"}, on ${machine.cpus} cores`],
    ["Memory", space(memory)],
    ["Disk", space(disk)],
    ["Addresses", machine.localAddresses?.join(", ") || "none"],
    ["You may use", machine.capabilities?.join(", ") || "nothing"],
    ["Screenshot", machine.screenshot?.problem ?? "would work"],
    ...(cards.length > 0 ? cards : [["GPU", gpuProbe?.problem ? `unknown: ${gpuProbe.problem}` : "no NVIDIA card"]]),
  ];
  print(...rows.map(([label = "", value]) => `${label.padEnd(12)} ${value}`));
}

function absenceOf({ status }: MachineStatus): string {
  return status === "offline" ? "offline" : "not answering";
}

function statusRow(machine: MachineStatus): string[] {
  const { name, lastKnown, uptimeSec = 0, load, cpus, memory, disk, gpus = [] } = machine;
  if (lastKnown) return [name, absenceOf(machine)];
  const free = (room: MachineStatus["disk"]): string => (room ? formatBytes(room.freeBytes) : "-");
  return [
    name,
    "online",
    formatDuration(uptimeSec * 1000),
    `${load?.[0]?.toFixed(2) ?? "?"} of ${cpus}`,
    free(memory),
    free(disk),
    gpus.map(({ utilizationPercent }) => `${utilizationPercent ?? "?"}% busy`).join(", ") || "-",
  ];
}

/** One line for each machine at the other end. A daemon on an earlier release lists none. */
function describeDetached({ detachedStreams = [] }: Partial<MachineStatus>): string[] {
  return [...new Set(detachedStreams.map(({ machine }) => machine))].map((machine) => {
    const streams = detachedStreams.filter((stream) => stream.machine === machine);
    const actions = [...new Set(streams.map(({ action }) => action ?? "opening"))].join(", ");
    const held = formatBytes(streams.reduce((sum, { heldBytes }) => sum + heldBytes, 0));
    const lost = formatAgo(streams[0]?.since ?? Date.now());
    return `${plural(streams.length, "detached stream")} (${actions}), holding ${held}: the link to ${machine} was lost ${lost}.`;
  });
}

/** A column that would say nothing is left out. */
function printMachines(machines: Machine[]): void {
  const header = ["NAME", "STATUS", "PATH", "RTT", "LAST SEEN", "ROLE", "SYSTEM", "ID"];
  const rows = machines.map(machineRow);
  function addColumn(title: string, cellOf: (machine: Machine) => string | null): void {
    header.push(title);
    machines.forEach((machine, index) => rows[index]?.push(cellOf(machine) || "-"));
  }
  const versions = new Set(machines.flatMap(({ version }) => version ?? []));
  if (versions.size > 1) addColumn("VERSION", ({ version }) => version);
  // A daemon of release 0.3.0, which may still be running after an upgrade, reports no tags.
  const tagsOf = ({ tags = [] }: Machine): string => tags.join(",");
  if (machines.some(tagsOf)) addColumn("TAGS", tagsOf);
  printTable(header, rows);
}

function machineRow(machine: Machine): string[] {
  return [
    machine.name,
    machine.status + (machine.blocked ? ", blocked" : ""),
    machine.path ?? "-",
    machine.rttMs === null || machine.isLocal ? "-" : `${machine.rttMs} ms`,
    lastSeen(machine),
    machine.role + (machine.ephemeral ? ", ephemeral" : ""),
    machine.platform ? `${machine.platform}/${machine.arch}` : "-",
    machine.id.slice(0, 12),
  ];
}

function lastSeen({ status, lastSeenAt }: Machine): string {
  if (status === "online") return "now";
  return lastSeenAt ? formatAgo(lastSeenAt) : status === "unknown" ? "-" : "never";
}

function guestRow(guest: Guest): string[] {
  return [
    guest.name,
    guest.status + (guest.blocked ? ", blocked" : ""),
    `in ${formatDuration(Date.parse(guest.lapsesAt) - Date.now())}`,
    (guest.allowedHere.join(",") || "nothing") + boundsNote(guest),
    guest.id.slice(0, 12),
  ];
}
