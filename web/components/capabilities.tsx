import type { JSX } from "preact";
import { CAPABILITIES, WHOLE_ACCOUNT, type Capability } from "../../daemon/base/capabilities.js";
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

export function isWholeAccount(capabilities: readonly Capability[]): boolean {
  return capabilities.some((capability) => WHOLE_ACCOUNT.includes(capability));
}

export function listCapabilities(capabilities: readonly string[]): string {
  return capabilities.join(", ") || "nothing";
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
