import type { ComponentChildren, JSX } from "preact";
import { useId } from "preact/hooks";
import type { Machine } from "../../daemon/features/machines/api.js";
import { shortId } from "../fleet.js";

interface FieldProps {
  label: string;
  hint?: string;
  /** Gets the attributes that tie the control to its label and hint. */
  children: (attributes: { id: string; "aria-describedby"?: string }) => ComponentChildren;
}

export function Field({ label, hint, children }: FieldProps): JSX.Element {
  const id = useId();
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {children({ id, "aria-describedby": hint && `${id}-hint` })}
      {hint && <small id={`${id}-hint`}>{hint}</small>}
    </div>
  );
}

/** Names, paths and commands must reach the machine as they were typed. */
export const VERBATIM = { autocomplete: "off", autocapitalize: "off", spellcheck: false } as const;

interface TextProps {
  label: string;
  name: string;
  hint?: string;
  defaultValue?: string;
  placeholder?: string;
  required?: boolean;
}

export function TextField({ label, hint, ...input }: TextProps): JSX.Element {
  return (
    <Field label={label} hint={hint}>
      {(attributes) => <input {...attributes} {...VERBATIM} {...input} />}
    </Field>
  );
}

/** For a whole number, from 1. */
export function NumberField({ label, hint, ...input }: TextProps): JSX.Element {
  return (
    <Field label={label} hint={hint}>
      {(attributes) => <input {...attributes} {...input} type="number" min={1} required />}
    </Field>
  );
}

export type Option = [value: string | number, label: string];

interface SelectProps {
  label: string;
  options: Option[];
  name?: string;
  /** With `onChange`. Without them, the first option is chosen at first. */
  value?: string;
  onChange?: (value: string) => void;
}

export function SelectField({ label, options, onChange, ...select }: SelectProps): JSX.Element {
  return (
    <Field label={label}>
      {(attributes) => (
        <select {...attributes} {...select} onChange={(event) => onChange?.(event.currentTarget.value)}>
          {options.map(([value, text]) => (
            <option key={value} value={value}>
              {text}
            </option>
          ))}
        </select>
      )}
    </Field>
  );
}

export function machineOptions(machines: Machine[]): Option[] {
  return machines.map((machine) => [
    shortId(machine),
    machine.name + (machine.status === "online" ? "" : ` (${machine.status})`),
  ]);
}

interface ChoiceProps {
  label: string;
  hint?: string;
  /** Radio buttons of one group have the same. */
  group?: string;
  checked: boolean;
  onChange: (isChecked: boolean) => void;
}

/** A checkbox, or with `group` a radio button. */
export function Choice({ label, hint, group, checked, onChange }: ChoiceProps): JSX.Element {
  const kind = group ? ({ type: "radio", name: group } as const) : ({ type: "checkbox" } as const);
  return (
    <label class="choice">
      <input {...kind} checked={checked} onChange={(event) => onChange(event.currentTarget.checked)} />
      <span>
        {label} {hint && <small>{hint}</small>}
      </span>
    </label>
  );
}

export function textOf(form: FormData, name: string): string {
  const value = form.get(name);
  return typeof value === "string" ? value : "";
}

/** From a list with commas or spaces. */
export function wordsOf(form: FormData, name: string): string[] {
  return textOf(form, name).match(/[^\s,]+/g) ?? [];
}
