/** What an older release cannot do is refused before it is sent, naming the machine to upgrade. */
import { MeshError } from "../base/errors.js";
import type { Operation } from "./operation.js";

/** A machine's release, as its hello described it. */
export interface Release {
  version: string;
  features: readonly string[];
}

/** What this machine's hello lists. */
export function featuresOf(operations: readonly Operation[]): string[] {
  const features = operations.flatMap(({ feature, fieldFeatures = {} }) => [feature, ...Object.values(fieldFeatures)]);
  return [...new Set(features)].filter((feature) => feature !== undefined);
}

/** The fields of an operation's input that `release` does not know. */
export function missingFields({ fieldFeatures = {} }: Operation, release: Release): string[] {
  return Object.keys(fieldFeatures).filter((field) => !release.features.includes(fieldFeatures[field] ?? ""));
}

export function requireFeatures(operation: Operation, input: object, machine: string, release: Release): void {
  const values = input as Record<string, unknown>;
  const field = missingFields(operation, release).find((name) => values[name] !== undefined);
  const lacksOperation = operation.feature !== undefined && !release.features.includes(operation.feature);
  if (!lacksOperation && field === undefined) return;

  const [summary] = operation.summary.split(". ");
  const named = `"${summary}" (${operation.route})`;
  const what = lacksOperation ? named : `the field "${field}" of ${named}`;
  throw new MeshError("version_mismatch", `${machine} runs mesh ${release.version}, which does not have ${what}.`, {
    suggestion: `Upgrade mesh on ${machine}, for example with: mesh upgrade ${machine}`,
    details: { feature: (lacksOperation ? operation.feature : operation.fieldFeatures?.[field ?? ""]) ?? "" },
  });
}
