import type { Command } from "commander";
import { DaemonClient } from "../../daemon/api/client.js";
import type { Guest, Machine } from "../../daemon/api/routes/machines.js";
import { formatAgo, formatDuration } from "../../daemon/api/text.js";
import { defineReport } from "../arguments.js";
import { print, printTable, report, warn } from "../output.js";

export function register(program: Command): void {
  const client = new DaemonClient();

  defineReport(program, "ls", "list the machines", "mesh ls").action(async () => {
    report(await client.call("GET /v1/machines", {}), ({ machines, guests, warnings }) => {
      printTable(["NAME", "STATUS", "PATH", "RTT", "LAST SEEN", "ROLE", "SYSTEM", "ID"], machines.map(machineRow));
      if (guests.length > 0) {
        print("", "Guests, who can drive this machine until they lapse or you run mesh remove NAME:");
        printTable(["NAME", "STATUS", "LAPSES IF IDLE", "MAY USE", "ID"], guests.map(guestRow));
      }
      warn(warnings);
    });
  });
}

function machineRow(machine: Machine): string[] {
  return [
    machine.name,
    machine.status + (machine.blocked ? ", blocked" : ""),
    machine.path ?? "-",
    machine.rttMs === null || machine.isLocal ? "-" : `${machine.rttMs} ms`,
    machine.status === "online" ? "now" : machine.lastSeenAt ? formatAgo(machine.lastSeenAt) : "never",
    machine.role,
    machine.platform ? `${machine.platform}/${machine.arch}` : "-",
    machine.id.slice(0, 12),
  ];
}

function guestRow(guest: Guest): string[] {
  return [
    guest.name,
    guest.status + (guest.blocked ? ", blocked" : ""),
    `in ${formatDuration(Date.parse(guest.lapsesAt) - Date.now())}`,
    guest.allowedHere.join(",") || "nothing",
    guest.id.slice(0, 12),
  ];
}
