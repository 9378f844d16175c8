import type { JSX } from "preact";
import { printable } from "../../../daemon/base/text.js";
import type { Machine } from "../../../daemon/features/machines/api.js";
import { folderUrl, stepsTo } from "./paths.js";

export function Breadcrumbs({ machine, path }: { machine: Machine; path: string }): JSX.Element {
  const steps = stepsTo(path);
  return (
    <nav class="breadcrumbs" aria-label="Folders above">
      {steps.map((step, index) => {
        const name = step.path === "/" ? machine.name : printable(step.name);
        return (
          <span key={step.path}>
            {index < steps.length - 1 ? <a href={folderUrl(machine, step.path)}>{name}</a> : <strong>{name}</strong>}
          </span>
        );
      })}
    </nav>
  );
}
