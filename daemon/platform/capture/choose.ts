import { unavailable, type Camera, type Programs } from "./camera.js";
import { macCamera } from "./macos.js";
import { waylandCamera } from "./wayland.js";
import { windowsCamera } from "./windows.js";
import { x11Camera } from "./x11.js";

export function chooseCamera(platform: NodeJS.Platform, env: NodeJS.ProcessEnv, programs: Programs): Camera {
  if (platform === "darwin") return macCamera(programs);
  if (platform === "win32") return windowsCamera(programs);
  // Wayland sets DISPLAY too, but X11 programs see only black there.
  if (env.WAYLAND_DISPLAY) return waylandCamera(programs);
  if (env.DISPLAY) return x11Camera(programs);
  throw unavailable(
    "There is no display: neither DISPLAY nor WAYLAND_DISPLAY is set.",
    "If that machine has a desktop, run mesh screen on in a terminal on that desktop.",
  );
}
