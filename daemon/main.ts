/** The background daemon's process. It tells the CLI that started it how the start went. */
import { MeshError } from "./base/errors.js";
import { refuseDebugger, runDaemon, type StartReport } from "./control.js";
import { meshHome } from "./state/daemon-address.js";

function report(message: StartReport): Promise<void> {
  return new Promise((resolve) => (process.send ? process.send(message, () => resolve()) : resolve()));
}

refuseDebugger();
runDaemon(meshHome(), process.argv[2], () => report({ isReady: true })).catch(async (error: unknown) => {
  await report({ isReady: false, error: MeshError.from(error).toJSON() });
  process.exit(1);
});
