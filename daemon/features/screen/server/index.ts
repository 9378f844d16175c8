import type { Launcher } from "../../../platform/launcher.js";
import type { Router } from "../../../rpc/router.js";
import * as api from "../api.js";
import { Screen } from "./screen.js";

export function serveScreen(
  router: Router,
  { home, launcher }: { home: string; launcher: Launcher },
): Pick<Screen, "problem"> {
  const screen = new Screen(home, launcher);

  router.serve(api.take, (request, caller) => screen.take(request, caller));
  router.serve(api.turnOn, async ({ desktop }, caller) => {
    const sharedUntil = screen.sharing.start(desktop);
    caller.note({ sharedUntil });
    return { sharedUntil, problem: (await screen.problem()) ?? null };
  });
  router.serve(api.turnOff, async () => {
    screen.sharing.stop();
    return { sharedUntil: null, problem: (await screen.problem()) ?? null };
  });
  return screen;
}
