import type { JSX } from "preact";
import { CAPABILITIES, WHOLE_ACCOUNT, type Capability } from "../../daemon/base/capabilities.js";
import { printable } from "../../daemon/base/text.js";
import type { Guest } from "../../daemon/features/machines/api.js";
import { Choice } from "./fields.js";

const LABELS: Record<Capability, string> = {
  exec: "Run commands",
  terminal: "Open terminals",
  jobs: "Start jobs",
  "files.read": "Read files",
  "files.write": "Write files",
  forward: "Forward ports",
  screen: "Take screenshots",
  agents: "Run helper agents",
  elevated: "Act as administrator",
};

/** What a guest is confined to, if anything. */
export type Bounds = Pick<Guest, "folder" | "port">;

export function isWholeAccount(capabilities: readonly Capability[], { folder, port }: Bounds = {}): boolean {
  return (folder ?? port) === undefined && capabilities.some((capability) => WHOLE_ACCOUNT.includes(capability));
}

export function listCapabilities(capabilities: readonly string[], { folder, port }: Bounds = {}): string {
  const only = [folder, port && `port ${port}`].filter(Boolean).join(" and ");
  return printable((capabilities.join(", ") || "nothing") + (only && ` (only ${only})`));
}

interface Props {
  legend: string;
  value: readonly Capability[];
  onChange: (value: Capability[]) => void;
}

export function CapabilityPicker({ legend, value, onChange }: Props): JSX.Element {
  return (
    <fieldset class="columns">
      <legend>{legend}</legend>
      {CAPABILITIES.map((capability) => (
        <Choice
          key={capability}
          label={LABELS[capability]}
          hint={capability}
          checked={value.includes(capability)}
          onChange={(isOn) => onChange(CAPABILITIES.filter((one) => (one === capability ? isOn : value.includes(one))))}
        />
      ))}
    </fieldset>
  );
}
