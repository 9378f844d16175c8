import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Machine } from "../daemon/features/machines/api.js";
import type { OutputAt } from "./api/connection.js";

export type Fleet = OutputAt<"GET /v1/machines">;

export const FleetContext = createContext<Fleet>({ machines: [], guests: [], warnings: [] });

/** The machines and guests, kept up to date for every screen. */
export function useFleet(): Fleet {
  return useContext(FleetContext);
}

/** A URL names a machine by the start of its id, which outlasts a change of name. */
export function shortId({ id }: { id: string }): string {
  return id.slice(0, 12);
}

/** A person who types a URL may use the name. */
export function useMachine(reference: string | undefined): Machine | undefined {
  const { machines } = useFleet();
  return (
    machines.find((machine) => shortId(machine) === reference || machine.id === reference) ??
    machines.find(({ name, isLocal }) => name === reference || (isLocal && reference === "local"))
  );
}

export function namesOf(machines: { name: string }[]): string {
  return machines.map(({ name }) => name).join(", ");
}
