/** How a machine is shown, in the list and on its own screen. */
import type { ComponentChildren, JSX } from "preact";
import { formatBytes, plural, printable } from "../../../daemon/base/text.js";
import type { Machine } from "../../../daemon/features/machines/api.js";
import type { System } from "../../../daemon/features/system/api.js";
import { Ago, Badge, Meter, Status } from "../../components/display.js";

const PATHS = { local: "This machine", lan: "LAN", direct: "Direct", relay: "Relayed" };
const PLATFORMS = new Map([
  ["linux", "Linux"],
  ["darwin", "macOS"],
  ["win32", "Windows"],
]);

export function platformOf({ platform, arch }: Machine): string {
  return platform ? printable(`${PLATFORMS.get(platform) ?? platform} ${arch ?? ""}`) : "Unknown";
}

export function needsDiagnosis({ status, path }: Machine): boolean {
  return status === "offline" || path === "relay";
}

export function MachineStatus({ machine: { status, path } }: { machine: Machine }): JSX.Element {
  if (status === "offline") return <Status tone="idle">Offline</Status>;
  if (status === "unknown") return <Status tone="idle">Unknown</Status>;
  return <Status tone={path === "relay" ? "warn" : "good"}>Online</Status>;
}

export function describePath({ path, rttMs, isLocal, lastSeenAt }: Machine): ComponentChildren {
  if (path) return PATHS[path] + (rttMs === null || isLocal ? "" : ` · ${rttMs} ms`);
  if (!lastSeenAt) return "Never seen";
  return (
    <span>
      Seen <Ago time={lastSeenAt} />
    </span>
  );
}

export function Badges({ machine: { role, blocked, ephemeral, tags } }: { machine: Machine }): JSX.Element {
  return (
    <span class="badges">
      {blocked && <Badge tone="bad">Blocked</Badge>}
      {role === "worker" && <Badge tone="idle">Worker</Badge>}
      {role === "temporary" && <Badge tone="warn">Temporary</Badge>}
      {ephemeral && <Badge tone="idle">Ephemeral</Badge>}
      {tags.map((tag) => (
        <Badge key={tag}>@{tag}</Badge>
      ))}
    </span>
  );
}

export function LoadMeter({ system: { load, cpus } }: { system: Pick<System, "load" | "cpus"> }): JSX.Element {
  const now = load?.[0];
  if (now === undefined) return <small>{plural(cpus, "core")}</small>;
  return (
    <Meter fraction={now / cpus}>
      {now.toFixed(2)} <span class="muted">on {plural(cpus, "core")}</span>
    </Meter>
  );
}

export function SpaceMeter({ space: { freeBytes, totalBytes } }: { space: System["memory"] }): JSX.Element {
  return (
    <Meter fraction={1 - freeBytes / totalBytes}>
      {formatBytes(freeBytes)} free <span class="muted">of {formatBytes(totalBytes)}</span>
    </Meter>
  );
}

export function CardMeter({ card }: { card: System["gpus"][number] }): JSX.Element {
  return (
    <Meter fraction={(card.utilizationPercent ?? 0) / 100}>
      {card.utilizationPercent ?? "?"}%{" "}
      <span class="muted">{printable(card.model.replace(/^NVIDIA (GeForce )?/, ""))}</span>
    </Meter>
  );
}
