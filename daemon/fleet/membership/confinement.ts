/** What a guest that was given one folder, or one port, may be granted and may call. */
import type { Capability } from "../../base/capabilities.js";
import { MeshError } from "../../base/errors.js";
import type { Operation } from "../../rpc/operation.js";
import type { Confinement, Terms } from "../../state/trust-file.js";

const LOOPBACK_HOSTS = ["localhost", "127.0.0.1", "::1"];

/** The bounds of a confined guest, as the API shows them. */
export interface Bounds {
  folder?: string;
  readOnly?: boolean;
  port?: number;
}

export function capabilitiesOf({ capabilities, confinement }: Terms): Capability[] {
  return confinement?.capabilities ?? capabilities;
}

/** A confined guest's are stored where an older release does not look, so that it grants that guest nothing. */
export function withCapabilities<Grant extends Terms>(grant: Grant, capabilities: Capability[]): Grant {
  const { confinement } = grant;
  return confinement
    ? { ...grant, capabilities: [], confinement: { ...confinement, capabilities } }
    : { ...grant, capabilities };
}

export function boundsOf({ confinement }: { confinement?: Confinement }): Bounds {
  return { folder: confinement?.folder, readOnly: confinement?.readOnly, port: confinement?.port };
}

/** Why a guest with these bounds cannot have `capability`, or undefined if it can. */
export function conflictOf(capability: Capability, { folder, readOnly, port }: Bounds): string | undefined {
  switch (capability) {
    case "screen":
      return undefined;
    case "forward":
      return port === undefined
        ? "would reach every port here, and a port such as sshd's or Docker's gives a shell"
        : undefined;
    case "files.read":
      return folder === undefined ? "would read every file of this account, and its keys give a shell" : undefined;
    case "files.write":
      if (folder === undefined) return "would write every file of this account, which amounts to a shell";
      return readOnly ? "would change a folder that is shared read-only" : undefined;
    default:
      return "amounts to a shell, which reaches every file and port of this account";
  }
}

export function requireCompatible(capabilities: readonly Capability[], bounds: Bounds): void {
  for (const capability of capabilities) {
    const conflict = conflictOf(capability, bounds);
    if (conflict === undefined) continue;
    const message = `A guest that is confined to ${describeBounds(bounds)} cannot have ${capability}: it ${conflict}.`;
    throw new MeshError("invalid_argument", message, {
      suggestion: "Leave it out. To give more, make another code, with other bounds or with none.",
    });
  }
}

/** An operation is closed to a confined guest unless it declares otherwise, so a new one is never open by accident. */
export function isWithinBounds(
  bounds: Bounds,
  operation: Operation,
  input: Record<string, unknown> | undefined,
): boolean {
  if (operation.confinedGuests !== "port") return operation.confinedGuests !== undefined;
  if (!input) return true;
  const { host = "localhost", port } = input as { host?: string; port?: number };
  return port === bounds.port && LOOPBACK_HOSTS.includes(host.toLowerCase());
}

export function describeBounds({ folder, port }: Bounds): string {
  return [folder && `the folder ${folder}`, port && `the loopback port ${port}`].filter(Boolean).join(" and ");
}
