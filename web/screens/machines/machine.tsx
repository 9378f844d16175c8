import type { JSX } from "preact";
import { formatBytes, formatDuration, printable } from "../../../daemon/base/text.js";
import type { Machine } from "../../../daemon/features/machines/api.js";
import type { MachineStatus as Measured, System } from "../../../daemon/features/system/api.js";
import { useQuery } from "../../api/hooks.js";
import { POLL_MS } from "../../api/polling.js";
import { listCapabilities } from "../../components/capabilities.js";
import { DialogButton } from "../../components/dialog.js";
import { Ago, Facts } from "../../components/display.js";
import { Missing, Screen, Section } from "../../components/screen.js";
import { Failure, Loaded, Warning } from "../../components/states.js";
import { shortId, useMachine } from "../../fleet.js";
import { href } from "../../router.js";
import { ShellButton } from "../terminals/open.js";
import { BlockDialog, NarrowDialog } from "./access.js";
import { RenameDialog, TagDialog } from "./naming.js";
import { Badges, CardMeter, describePath, LoadMeter, MachineStatus, needsDiagnosis, SpaceMeter } from "./parts.js";
import { RemoveDialog } from "./remove.js";

const ROLES = {
  member: "Member: it can drive every machine of the fleet",
  worker: "Worker: members can drive it, and it can drive nothing",
  temporary: "Temporary: someone else's machine, which this one may drive for a while",
};
const MIB = 1024 * 1024;

export function MachineScreen({ reference }: { reference: string }): JSX.Element {
  const machine = useMachine(reference);
  if (!machine) return <Missing what="machine" />;
  const actions = machine.reachable && (
    <>
      <a class="button" href={href(["files", shortId(machine)])}>
        Browse files
      </a>
      <ShellButton machine={machine} class="primary" />
    </>
  );
  const summary = (
    <>
      <MachineStatus machine={machine} /> <span>{describePath(machine)}</span> <Badges machine={machine} />
    </>
  );
  return (
    <Screen title={machine.name} parent="Machines" summary={summary} actions={actions}>
      {needsDiagnosis(machine) && <Diagnosis machine={machine} />}
      <div class="halves">
        <SystemSection machine={machine} />
        <Settings machine={machine} />
      </div>
    </Screen>
  );
}

function Diagnosis({ machine }: { machine: Machine }): JSX.Element {
  const { data, error } = useQuery("GET /v1/doctor", { machine: machine.id }, { revision: machine.path });
  const verdict = data?.machines[0];
  if (error) return <Failure error={error} />;
  return (
    <Warning>
      <div role="status">
        <strong>{verdict ? printable(verdict.detail) : "Finding out why…"}</strong>
        {verdict?.cure && <p>{printable(verdict.cure)}</p>}
      </div>
    </Warning>
  );
}

function SystemSection({ machine }: { machine: Machine }): JSX.Element {
  const options = { everyMs: machine.reachable ? POLL_MS : undefined };
  const answer = useQuery("GET /v1/machines/:machine/status", { machine: machine.id }, options);
  const { lastKnown, measuredAt } = answer.data ?? {};
  const summary = lastKnown && measuredAt && (
    <span>
      As last known, <Ago time={measuredAt} />
    </span>
  );
  return (
    <Section title="System" summary={summary}>
      <Loaded answer={answer}>{(status) => <SystemFacts status={status} />}</Loaded>
    </Section>
  );
}

function SystemFacts({ status }: { status: Measured }): JSX.Element {
  const { os, kernel, arch, user, shell, uptimeSec, load = null, cpus, memory, disk, gpus = [], gpuProbe } = status;
  return (
    <Facts
      rows={[
        ["Load", cpus && <LoadMeter system={{ load, cpus }} />],
        ["Memory", memory && <SpaceMeter space={memory} />],
        ["Disk", disk && <SpaceMeter space={disk} />],
        ...gpus.map((card): [string, JSX.Element] => [`Card ${card.index}`, <Card card={card} machine={status} />]),
        ["Cards", gpus.length === 0 && gpuProbe && (gpuProbe.problem ?? "No NVIDIA card")],
        ["System", os && `${os}, ${arch}`],
        ["Kernel", kernel],
        ["Uptime", uptimeSec && formatDuration(uptimeSec * 1000)],
        ["Runs as", user && `${user}, with ${shell}`],
        ["Addresses", status.localAddresses?.join(", ")],
        ["You may use", status.capabilities && listCapabilities(status.capabilities)],
        ["Version", status.version && `mesh ${status.version}`],
        ["Id", <code>{status.id}</code>],
      ]}
    />
  );
}

function Card({ card, machine }: { card: System["gpus"][number]; machine: { id: string } }): JSX.Element {
  const { memoryUsedMiB, memoryTotalMiB, reservedBy } = card;
  const size = (mib: number | null): string => (mib === null ? "?" : formatBytes(mib * MIB));
  const job = reservedBy?.jobId && (
    <a href={href(["jobs", shortId(machine), reservedBy.jobId])}>{printable(reservedBy.name ?? reservedBy.jobId)}</a>
  );
  return (
    <>
      <CardMeter card={card} />
      <small>
        {size(memoryUsedMiB)} of {size(memoryTotalMiB)} in use
        {reservedBy && <>, reserved by {job || "someone's job"}</>}
      </small>
    </>
  );
}

function Settings({ machine }: { machine: Machine }): JSX.Element {
  const { name, role, tags, isLocal, blocked, allowedHere } = machine;
  const canDriveHere = role === "member" && !isLocal;
  const setting = (title: string, value: string, label: string, Dialog: typeof RenameDialog): JSX.Element => (
    <li>
      <div>
        {title}
        <small>{value}</small>
      </div>
      <DialogButton label={label} class={Dialog === RemoveDialog ? "small destructive" : "small"}>
        {(onClose) => <Dialog machine={machine} onClose={onClose} />}
      </DialogButton>
    </li>
  );
  return (
    <Section title="Settings">
      <ul class="settings card">
        {setting("Name", name, "Rename", RenameDialog)}
        {role !== "temporary" && setting("Tags", tags.join(", ") || "None", "Edit tags", TagDialog)}
        {canDriveHere && setting("What it may do here", listCapabilities(allowedHere), "Narrow access", NarrowDialog)}
        {canDriveHere &&
          setting("Its requests here", blocked ? "Refused" : "Accepted", blocked ? "Unblock" : "Block", BlockDialog)}
        {!isLocal && setting("Role", ROLES[role], "Remove", RemoveDialog)}
      </ul>
    </Section>
  );
}
