import type { JSX } from "preact";
import { Screen } from "../../components/screen.js";
import { Forwards } from "./forwards.js";
import { Trail } from "./trail.js";

export function ActivityScreen({ query }: { query: URLSearchParams }): JSX.Element {
  return (
    <Screen title="Activity" summary="Who is doing what, as it happens">
      <Forwards />
      <Trail query={query} />
    </Screen>
  );
}
